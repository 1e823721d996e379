"""What the audit log adds to a call over MCP: a read appends a line; an edit syncs one too.

Also how long it takes to find the last records of a large log.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import Bench, Row, expect, seconds
from mcp_client import CALLS, Arguments, Server, in_turns

READ_BAR = 25e-6
LARGE_BYTES = 10**9
RECENT = 100


def round_trips(bench: Bench, log: Path, tool: str, arguments: Arguments) -> list[float]:
    """The median times of a call with the log and without, on a file that starts as `value 0`."""
    with contextlib.ExitStack() as stack:
        servers = []
        for name, flags in [("logged", ["--audit-log", str(log)]), ("plain", [])]:
            root = bench.scratch / name
            root.mkdir(exist_ok=True)
            (root / "sample.txt").write_text("value 0\n" + "a line of text\n" * 199)
            servers.append(stack.enter_context(Server(bench, [bench.toolbay, "mcp", *flags], root)))
            servers[-1].text("read_file", {"path": "sample.txt"})
        return in_turns(servers, tool, lambda number: {"path": "sample.txt"} | arguments(number))


def write_large_log(path: Path, record: str) -> str:
    """Chains copies of `record`, a second apart. Gives the time of the first of the recent ones."""
    middle = record[record.index(',"type"') : record.rindex(',"seq"')]
    count, prev = LARGE_BYTES // len(record) + 1, "0" * 64
    start = datetime(2020, 1, 1, tzinfo=UTC)

    def time_of(seq: int) -> str:
        return (start + timedelta(seconds=seq)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    with path.open("w") as log:
        for seq in range(1, count + 1):
            line = f'{{"version":1,"time":"{time_of(seq)}"{middle},"seq":{seq},"prev":"{prev}"'
            prev = hashlib.sha256(line.encode()).hexdigest()
            log.write(f'{line},"hash":"{prev}"}}\n')
    return time_of(count - RECENT + 1)


def finding(bench: Bench, record: str) -> Row:
    log = bench.scratch / "large.jsonl"
    try:
        since = write_large_log(log, record)
        [run] = bench.race([[bench.toolbay, "log", "show", log, "--since", since]], bench.scratch)
    finally:
        log.unlink(missing_ok=True)
    expect(run.stdout.count(b"read_file: done") == RECENT, "it shows other records")
    return Row.time(f"`log show --since` for the last {RECENT} calls of 1 GB", run.seconds, 0.2)


def rows(bench: Bench) -> Iterator[Row]:
    cases: list[tuple[str, str, Arguments, int]] = [
        ("A read", "read_file", lambda _: {}, 1),
        ("An edit", "edit_file", lambda n: {"old_string": f"e {n}", "new_string": f"e {n + 1}"}, 2),
    ]
    for work, tool, arguments, records_a_call in cases:
        log = bench.scratch / f"{tool}.jsonl"
        laps = [round_trips(bench, log, tool, arguments) for _ in range(bench.rounds)]
        logged, plain = sorted(laps, key=lambda lap: lap[0] - lap[1])[len(laps) // 2]
        verified = bench.run([bench.toolbay, "log", "verify", log, "--json"], bench.scratch)
        wanted = bench.rounds * (1 + CALLS * records_a_call)
        expect(json.loads(verified.stdout)["records"] == wanted, "the log lacks records")
        cost = ("+" if logged >= plain else "-") + seconds(abs(logged - plain))
        row = Row(f"{work} with the audit log; without", seconds(logged), seconds(plain), cost)
        if tool == "read_file":
            row = replace(row, bar=f"at most +{seconds(READ_BAR)}", met=logged - plain <= READ_BAR)
        yield row
    yield finding(bench, (bench.scratch / "read_file.jsonl").read_text().splitlines()[0])
