"""The static binary against the glibc build, on the work of the search and call rows.

It has another allocator, so it is held to the bars on memory too.
"""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from harness import Bench, Row, expect
from mcp_client import Server, in_turns
from rows import memory
from rows.calls import LINES, session
from rows.grep import PATTERNS

BAR = 1.1


def reads(bench: Bench) -> list[float]:
    with (
        Server(bench, [bench.static, "mcp"], bench.scratch) as static,
        Server(bench, [bench.toolbay, "mcp"], bench.scratch) as glibc,
    ):
        return in_turns([static, glibc], "read_file", lambda _: {"path": "sample.rs"})


def rows(bench: Bench) -> Iterator[Row]:
    builds = [bench.static, bench.toolbay]
    bench.run([bench.static, "tools", "--compile"], bench.scratch)
    searches = {
        f"grep, count `{pattern}`": ["grep", f"pattern={pattern}", "output_mode=count", "limit=0"]
        for pattern in PATTERNS
    }
    searches["grep `return`, first 200 lines"] = ["grep", "pattern=return"]
    searches["list_files `**/*.c`"] = ["list_files", "pattern=**/*.c", "limit=0"]
    for work, arguments in searches.items():
        ours, peer = bench.race([[build, "call", *arguments] for build in builds], bench.tree)
        expect(ours.stdout == peer.stdout, f"the builds disagree on {work}")
        yield Row.ratio(f"Static: {work}; the glibc build", ours.seconds, peer.seconds, BAR)

    (bench.scratch / "sample.rs").write_text("\n".join(LINES) + "\n")
    starts = [
        [session(bench, [build, "mcp"], "read_file")[0] for build in builds]
        for _ in range(bench.rounds + 1)
    ]
    static, glibc = (statistics.median(lap[at] for lap in starts[1:]) for at in range(2))
    yield Row.ratio("Static: start to first MCP read; the glibc build", static, glibc, BAR)

    laps = sorted((reads(bench) for _ in range(bench.rounds)), key=lambda lap: lap[0] / lap[1])
    static, glibc = laps[len(laps) // 2]
    yield Row.ratio("Static: MCP read of 200 lines; the glibc build", static, glibc, BAR)

    for row in memory.rows(replace(bench, toolbay=bench.static)):
        yield replace(row, work=f"Static: {row.work}")
