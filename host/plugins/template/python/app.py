"""A Toolbay tool. As it comes, it counts the words in a file."""

import json
from pathlib import Path

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import fs_read
from wit_world.imports.toolbay_tool_types import Failure, Output

# Read while the component is built. Once it runs, it has no files but the ports'.
DESCRIPTION = Path(__file__).with_name("description.json").read_text()

MAX_READ_BYTES = 16 << 20


def read(path: str) -> bytes:
    try:
        with fs_read.open(path) as file:
            if file.metadata().size <= MAX_READ_BYTES:
                return file.read(0, MAX_READ_BYTES)
    except Err as refusal:
        error = refusal.value
        raise Err(Failure(error.code, f"{path}: {error.message}", "{}")) from None
    raise Err(Failure("limit", f"{path} is over the limit of 16 MiB.", "{}"))


class Tool(exports.Tool):
    def describe(self) -> str:
        return DESCRIPTION

    def call(self, arguments: str, settings: str) -> Output:
        path = json.loads(arguments).get("path")
        if not isinstance(path, str):
            raise Err(Failure("invalid_arguments", "`path` must be a string.", "{}"))
        words = len(read(path).split())
        return Output(f"Words in {path}: {words}", [], json.dumps({"words": words}))
