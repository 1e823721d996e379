"""Puts the host to the test: `toolbay conform -- python3 conform.py`."""

import json
import sys
from collections import defaultdict
from functools import cache

from ports import Files, Session

from host import Host


def main() -> None:
    host_for = cache(Host)
    sessions: dict[int, Session] = defaultdict(Session)
    for request in map(json.loads, sys.stdin.buffer):
        if request["protocol"] != 1:
            sys.exit(f"this host speaks protocol 1, not {request['protocol']}")
        answer = host_for(request["components"]).call(
            Files(request["root"]),
            sessions[request["session"]],
            request["tool"],
            request["arguments"],
            request["settings"],
            commands=True,
        )
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
