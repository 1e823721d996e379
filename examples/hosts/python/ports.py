"""Toolbay's ports on a folder: files, commands and a session. The WIT is their specification.

Paths cannot leave the root, by `..` or by a link, as long as nothing else changes the folder
during a call. Nothing more is enforced: there are no grants, protected files or locks, and a
command runs unconfined.
"""

import errno
import hashlib
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from wasmtime.component import Record, Variant

T = TypeVar("T")

MAX_READ_BYTES = 16 << 20
CODES = {
    errno.ENOENT: "not_found",
    errno.ENOTDIR: "not_a_directory",
    errno.EISDIR: "is_a_directory",
    errno.ENOSPC: "no_space",
}
KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


def record(**fields: object) -> Any:
    """A WIT record. Its field names have `-` where the keywords have `_`."""
    made = Record()
    vars(made).update((name.replace("_", "-"), value) for name, value in fields.items())
    return made


class PortError(Exception):
    """A refusal that the tool gets to see."""

    def __init__(self, code: str, path: str | None = None, message: str = "") -> None:
        self.record = record(code=code, path=path, message=message or code.replace("_", " "))


def at(path: str | None, action: Callable[[], T]) -> T:
    """Runs `action`, and turns the system's errors into the port's."""
    try:
        return action()
    except OSError as error:
        raise PortError(CODES.get(error.errno or 0, "io"), path, error.strerror or "") from error


def attempt(action: Callable[[], object]) -> Variant:
    """A WIT `result<T, error>`."""
    try:
        return Variant("ok", action())
    except PortError as error:
        return Variant("err", error.record)


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def kind_of(mode: int) -> str:
    return KINDS.get(stat.S_IFMT(mode), "other")


class Files:
    """`fs-read` and `fs-write`."""

    def __init__(self, root: str) -> None:
        self.root = Path(root).resolve(strict=True)

    def resolve(self, path: str, follow: bool) -> str:
        """The real path, whose end need not exist. Every use of the disk starts here."""
        todo = path.split("/") if path else []
        if path.startswith("/") or ".." in todo:
            raise PortError("outside_root", path)
        if "" in todo or "." in todo or "\0" in path:
            raise PortError("invalid_path", path)
        real: list[str] = []
        links = 0
        while todo:
            name = todo.pop(0)
            here = self.root.joinpath(*real, name)
            if name == "..":
                if not real:
                    raise PortError("outside_root", path)
                real.pop()
            elif (follow or todo) and os.path.islink(here):
                links += 1
                if links > 40:
                    raise PortError("link_loop", path)
                target = here.readlink()
                if target.is_absolute():
                    if not target.is_relative_to(self.root):
                        raise PortError("outside_root", path)
                    real, target = [], target.relative_to(self.root)
                todo[:0] = target.parts
            else:
                real.append(name)
        return "/".join(real)

    def stat(self, path: str, follow: bool) -> Any:
        real = self.resolve(path, follow)
        found = at(path, (self.root / real).lstat)
        kind = kind_of(found.st_mode)
        return record(kind=kind, size=found.st_size, modified=found.st_mtime_ns, real_path=real)

    def find(self, path: str, kind: str) -> tuple[Path, Any]:
        """Where an entry of this kind is, and its metadata. Opening a pipe would block."""
        found = self.stat(path, True)
        if found.kind == kind:
            return self.root / getattr(found, "real-path"), found
        if kind == "directory":
            raise PortError("not_a_directory", path)
        raise PortError("is_a_directory" if found.kind == "directory" else "special_file", path)

    def listing(self, path: str) -> Any:
        entries, withheld = [], 0
        for entry in at(path, lambda: list(os.scandir(self.find(path, "directory")[0]))):
            try:
                entry.name.encode()
                found = entry.stat(follow_symlinks=False)
            except (UnicodeError, OSError):
                withheld += 1
                continue
            kind = kind_of(found.st_mode)
            entries.append(record(name=entry.name, kind=kind, modified=found.st_mtime_ns))
        return record(entries=entries, withheld=withheld)

    def scan(self, path: str, max_bytes: int) -> object:
        """The package tells this variant's cases by their types: `large`, `content`, `failed`."""
        try:
            file, found = self.find(path, "file")
            if found.size > min(max_bytes, MAX_READ_BYTES):
                return found.size
            return at(path, file.read_bytes)
        except PortError as error:
            return error.record

    def expect(self, path: str, version: str | None) -> tuple[str, bytes]:
        """The real path and the content of a file with this version, or else of a free name."""
        real = self.resolve(path, False)
        try:
            kind = self.stat(path, False).kind
        except PortError as error:
            if error.record.code != "not_found":
                raise
            kind = None
        if kind == "link":
            raise PortError("is_link", path)
        content = at(path, self.find(path, "file")[0].read_bytes) if kind else b""
        if (version_of(content) if kind else None) != version:
            raise PortError("conflict", path)
        return real, content

    def plan(self, kind: str, change: Any) -> Callable[[], Any]:
        """Checks one change, and returns the function that makes it."""
        if kind == "make-folder":
            real = self.resolve(change, True)
            return self.step(real, lambda to: to.mkdir(parents=True, exist_ok=True))
        if kind == "remove" and change.expected is None:
            return self.step(self.resolve(change.path, False), Path.rmdir)
        real, content = self.expect(change.path, getattr(change, "expected", None))
        if kind == "remove":
            return self.step(real, Path.unlink)
        if kind == "rename":
            source = self.root / real
            return self.step(self.expect(change.to, None)[0], source.rename, content)
        if kind == "splice":
            parts, end = [], 0
            for edit in change.edits:
                if edit.offset < end or edit.offset + edit.length > len(content):
                    raise PortError("invalid_request", change.path)
                parts += [content[end : edit.offset], edit.bytes]
                end = edit.offset + edit.length
            new = b"".join([*parts, content[end:]])
        else:
            new = change.content
        return self.step(real, lambda to: save(to, new), new)

    def step(
        self, real: str, make: Callable[[Path], object], content: bytes | None = None
    ) -> Callable[[], Any]:
        if not real:
            raise PortError("is_a_directory", real)

        def run() -> Any:
            target, version, split = self.root / real, None, False
            if content is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                version, split = version_of(content), target.exists() and target.stat().st_nlink > 1
            make(target)
            return record(real_path=real, version=version, split_hard_link=split)

        return lambda: at(real, run)

    def commit(self, changes: list[Variant]) -> Any:
        steps = [self.plan(change.tag, change.payload) for change in changes]
        return record(applied=[step() for step in steps], dry_run=False)


def save(target: Path, content: bytes) -> None:
    """Replaces a file in one step, and keeps its mode."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        staged = Path(folder, "new")
        staged.write_bytes(content)
        if target.exists():
            shutil.copymode(target, staged)
        staged.replace(target)


def run_command(files: Files, command: Any) -> Any:
    """`process.run`, with all of this user's authority."""
    given = command.invocation
    argv = ["sh", "-c", given] if isinstance(given, str) else given
    cwd = files.find(command.cwd, "directory")[0]
    env = {"PATH": os.environ.get("PATH", os.defpath), **dict(command.env)}
    timeout_ms, killed = getattr(command, "timeout-ms"), []
    with tempfile.TemporaryFile() as output:
        child = at(None, lambda: subprocess.Popen(
            argv, cwd=cwd, env=env, start_new_session=True,
            stdin=subprocess.PIPE, stdout=output, stderr=output,
        ))  # fmt: skip
        try:
            child.communicate(command.stdin, timeout_ms / 1000)
            status = child.returncode
            ending = Variant("code", status)
            if status < 0:
                ending = Variant("signal", signal.Signals(-status).name)
        except subprocess.TimeoutExpired:
            ending, killed = Variant("timed-out", timeout_ms), [os.path.basename(argv[0])]
        try:
            os.killpg(child.pid, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            pass
        child.wait()
        size = output.seek(0, os.SEEK_END)
        head = os.pread(output.fileno(), min(size, getattr(command, "head-bytes")), 0)
        start = max(len(head), size - getattr(command, "tail-bytes"))
        tail = os.pread(output.fileno(), size - start, start)
    omitted = start - len(head)
    return record(exit=ending, head=head, omitted=omitted, tail=tail, killed=killed, notes=[])


class Session:
    """What one conversation has seen. It is not bounded."""

    def __init__(self) -> None:
        self.seen: dict[str, Any] = {}  # The oldest first.
        self.copies: dict[str, bytes] = {}
        self.states: dict[str, bytes] = {}

    def mark(self, seen: Any, copy: bytes | None) -> None:
        old, spans = self.seen.pop(seen.path, None), seen.spans
        if old is None or old.version != seen.version:
            self.copies.pop(seen.path, None)
        elif old.unit == seen.unit:
            spans += old.spans
        seen.spans = []
        for span in sorted(spans, key=lambda span: span.start):
            if seen.spans and span.start <= seen.spans[-1].end:
                seen.spans[-1].end = max(seen.spans[-1].end, span.end)
            elif span.start < span.end:
                seen.spans.append(span)
        self.seen[seen.path] = seen
        if copy is not None and len(copy) <= 1 << 20:
            self.copies[seen.path] = copy

    def forget(self, path: str) -> None:
        self.seen.pop(path, None)
        self.copies.pop(path, None)
