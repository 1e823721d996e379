"""Writes a protected file through the official MCP SDK: python_client.py URL MODE [TOKEN].

The token is a user's, whose approval must not count.
"""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def approve(_context, params):
    return ElicitResult(action="accept" if "+yes" in params.message else "decline", content={})


async def main():
    server, mode, *user = sys.argv[1:]
    if user:
        http = httpx2.AsyncClient(headers={"authorization": f"Bearer {user[0]}"}, timeout=120)
        server = streamable_http_client(server, http_client=http)
    async with Client(server, mode=mode, elicitation_callback=approve) as client:
        assert "write_file" in {tool.name for tool in (await client.list_tools()).tools}
        for content in ["no", "yes"]:
            result = await client.call_tool("write_file", {"path": ".envrc", "content": content})
            assert result.is_error == (content == "no" or bool(user)), result
            assert not user or "protected file" in result.content[0].text, result
        print(client.protocol_version)


asyncio.run(main())
