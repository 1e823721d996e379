"""What a confined command costs, against bubblewrap alone with the fewest options that confine."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Row, expect
from mcp_client import Server, text_of

CALLS = 15
BARE = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]


def race(bench: Bench, root: Path, arguments: dict[str, object], bare: list[str]) -> list[float]:
    """The median times of a call over MCP and of `bare` in bubblewrap, taken in turns."""
    laps = []
    with Server(bench, [bench.toolbay, "mcp"], root) as server:
        for _ in range(CALLS * bench.rounds):
            # Either leaves work behind, which the other should not pay for: the kernel clears
            # up, and Toolbay builds its next sandbox, as it would while a model thinks.
            time.sleep(0.05)
            start = time.perf_counter()
            server.send(server.call("run_command", arguments))
            answer = server.receive()
            ours = time.perf_counter() - start
            expect(text_of(answer) == "[Exit code 0, with no output]", text_of(answer))
            time.sleep(0.05)
            start = time.perf_counter()
            subprocess.run([*BARE, *bare], env=bench.env, stdin=subprocess.DEVNULL, check=True)
            laps.append((ours, time.perf_counter() - start))
    return [statistics.median(times) for times in zip(*laps, strict=True)]


def rows(bench: Bench) -> Iterator[Row]:
    doctor = json.loads(bench.run([bench.toolbay, "doctor", "--json"], bench.scratch).stdout)
    expect(doctor["commands"][0]["sandbox"] == "bubblewrap", "commands are not in bubblewrap")
    small = bench.scratch / "project"
    subprocess.run(["git", "init", "--quiet", small], check=True)
    shell = ["bash", "-c", "true"]
    for work, root in [("a small repository", small), ("the Linux tree", bench.tree)]:
        ours, peer = race(bench, root, {"command": "true"}, shell)
        yield Row.ratio(f"run_command true in {work}; bash -c true in bubblewrap", ours, peer, 1.3)
    ours, peer = race(bench, small, {"command": "true", "args": ["x"]}, ["true", "x"])
    yield Row.ratio("The same with args, so no shell; true in bubblewrap", ours, peer, 1.3)
    # A command with input gets no sandbox that was built ahead.
    ours, peer = race(bench, small, {"command": "true", "stdin": "x"}, shell)
    yield Row.ratio("run_command true with its sandbox built during the call", ours, peer, None)
    for work, root in [("a small repository", small), ("the Linux tree", bench.tree)]:
        once, bare = bench.race([bench.call("run_command", "command=true"), [*BARE, *shell]], root)
        yield Row.ratio(f"A whole toolbay call of it in {work}", once.seconds, bare.seconds, None)
