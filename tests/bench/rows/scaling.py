"""Whether time grows faster than the input, from a usual size to ten times that."""

from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Bench, Row, expect, seconds

LINE = b"static int probe(struct device *dev) { return 0; }\n"


def tree(root: Path, scale: int) -> int:
    for folder in range(500 * scale):
        path = root / f"{folder // 50}/{folder}"
        path.mkdir(parents=True)
        (path / ".gitignore").write_text(f"*.o\ngenerated-{folder}-*\n")
        for file in range(20):
            (path / f"{file}.c").write_bytes(LINE)
    return 10_000 * scale


def flat_folder(root: Path, scale: int) -> int:
    for file in range(10_000 * scale):
        (root / f"{file}.c").touch()
    return 10_000 * scale


def long_file(root: Path, scale: int) -> int:
    with (root / "long.c").open("wb") as file:
        file.writelines([LINE.replace(b"return", b"      ") * 20_000 + LINE] * (50 * scale))
    return 50 * scale


def many_matches(root: Path, scale: int) -> int:
    for file in range(50):
        (root / f"{file}.c").write_bytes(LINE * 1000 * scale)
    return 50_000 * scale


GREP = ["grep", "pattern=return", "limit=0"]

# Each maker writes its input and returns how many lines the answer must have.
CASES: list[tuple[str, Callable[[Path, int], int], list[str]]] = [
    ("grep, 10,000 files in a tree", tree, GREP),
    (
        "list_files, 10,000 files in one folder",
        flat_folder,
        ["list_files", "pattern=*.c", "limit=0"],
    ),
    ("grep, a file of 50 MB", long_file, GREP),
    ("grep, 50,000 matching lines", many_matches, GREP),
]


def rows(bench: Bench) -> Iterator[Row]:
    for work, make, call in CASES:
        roots = [bench.scratch / f"{make.__name__}-{scale}" for scale in (1, 10)]
        for root in roots:
            root.mkdir()
        lines = [make(roots[0], 1), make(roots[1], 10)]
        runs = bench.race([[*bench.call(*call), "--root", root] for root in roots], bench.scratch)
        expect(
            [len(run.stdout.splitlines()) for run in runs] == lines, f"{work}: lines are missing"
        )
        usual, tenfold = (run.seconds for run in runs)
        yield Row(
            f"Tenfold: {work}",
            f"{seconds(usual)} to {seconds(tenfold)}",
            result=f"{tenfold / usual:.3g}x",
            bar="at most 10x",
            met=tenfold <= 10 * usual,
        )
