"""What the audit log adds to a call over MCP: a read appends a line; an edit syncs one too."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

from harness import Bench, Row, expect, seconds
from mcp_client import Server, text_of

CALLS = 200

Arguments = Callable[[int], dict[str, Any]]


def round_trip(bench: Bench, flags: list[str], tool: str, arguments: Arguments) -> float:
    """The median time of a call, on a file that starts as `value 0`."""
    (bench.scratch / "sample.txt").write_text("value 0\n" + "a line of text\n" * 199)
    times = []
    with Server(bench, [bench.toolbay, "mcp", *flags], bench.scratch) as server:
        server.send(server.call("read_file", {"path": "sample.txt"}))
        text_of(server.receive())
        for number in range(CALLS):
            request = server.call(tool, {"path": "sample.txt"} | arguments(number))
            start = time.perf_counter()
            server.send(request)
            answer = server.receive()
            times.append(time.perf_counter() - start)
            text_of(answer)
    return statistics.median(times)


def rows(bench: Bench) -> Iterator[Row]:
    cases: list[tuple[str, str, Arguments, int]] = [
        ("A read", "read_file", lambda _: {}, 1),
        ("An edit", "edit_file", lambda n: {"old_string": f"e {n}", "new_string": f"e {n + 1}"}, 2),
    ]
    for work, tool, arguments, records_a_call in cases:
        log = bench.scratch / f"{tool}.jsonl"
        laps = [
            [round_trip(bench, flags, tool, arguments) for flags in (["--audit-log", str(log)], [])]
            for _ in range(bench.rounds)
        ]
        logged, plain = (statistics.median(times) for times in zip(*laps, strict=True))
        verified = bench.run([bench.toolbay, "log", "verify", log, "--json"], bench.scratch)
        wanted = bench.rounds * (1 + CALLS * records_a_call)
        expect(json.loads(verified.stdout)["records"] == wanted, "the log lacks records")
        cost = ("+" if logged >= plain else "-") + seconds(abs(logged - plain))
        yield Row(f"{work} with the audit log; without", seconds(logged), seconds(plain), cost)
