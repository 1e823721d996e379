"""Writes a protected file through the official MCP SDK: python_client.py URL MODE."""

import asyncio
import sys

from mcp import Client
from mcp.types import ElicitResult


async def approve(_context, params):
    return ElicitResult(action="accept" if "+yes" in params.message else "decline", content={})


async def main():
    url, mode = sys.argv[1:]
    async with Client(url, mode=mode, elicitation_callback=approve) as client:
        assert "write_file" in {tool.name for tool in (await client.list_tools()).tools}
        for content in ["no", "yes"]:
            result = await client.call_tool("write_file", {"path": ".envrc", "content": content})
            assert result.is_error == (content == "no"), result
        print(client.protocol_version)


asyncio.run(main())
