"""A bare MCP client over stdio, so that little but the server shows in a timing."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from harness import Bench, Command, expect

CALLS, TURN = 600, 20

Arguments = Callable[[int], dict[str, Any]]


class Server:
    """A running server that has been through the handshake."""

    def __init__(self, bench: Bench, command: Command, cwd: Path) -> None:
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=bench.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.last_id = 0
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self.send(self.request("initialize", hello))
        expect(b'"result"' in self.receive(), f"{command} refused the handshake")
        self.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def request(self, method: str, params: dict[str, Any]) -> bytes:
        """The line for a request with a new id."""
        self.last_id += 1
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        return json.dumps(message).encode() + b"\n"

    def call(self, tool: str, arguments: dict[str, Any]) -> bytes:
        """The line for a tool call."""
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def send(self, lines: bytes) -> None:
        self.input.write(lines)
        self.input.flush()

    def receive(self) -> bytes:
        line = self.output.readline()
        expect(line != b"", "the server ended")
        return line

    def text(self, tool: str, arguments: dict[str, Any]) -> str:
        """Makes a call, which must succeed."""
        self.send(self.call(tool, arguments))
        return text_of(self.receive())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.process.kill()
        self.process.communicate()


def text_of(line: bytes) -> str:
    """The text of a tool call's answer, which must be a success."""
    result = json.loads(line).get("result", {"isError": True})
    expect(not result.get("isError"), f"a call failed: {line[:300]!r}")
    return str(result["content"][0]["text"])


def in_turns(servers: list[Server], tool: str, arguments: Arguments) -> list[float]:
    """Each server's median round trip. `arguments` gets the call's number.

    They take turns, since the machine drifts by more than two like servers differ.
    """
    times: list[list[float]] = [[] for _ in servers]
    for first in range(0, CALLS, TURN):
        for server, own in zip(servers, times, strict=True):
            for number in range(first, first + TURN):
                request = server.call(tool, arguments(number))
                start = time.perf_counter()
                server.send(request)
                answer = server.receive()
                own.append(time.perf_counter() - start)
                text_of(answer)
    return [statistics.median(own) for own in times]
