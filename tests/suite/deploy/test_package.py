"""scripts/package on binaries that are little more than their headers.

scripts/test-install packages and installs a real one.
"""

import json
import os
import runpy
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

script = SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "scripts/package"))
PACKAGE = {"version": "1.2.3", "description": "Tools", "license": "MIT"}


def elf(cpu, linker=b""):
    header = b"\x7fELF\x02\x01".ljust(18, b"\0") + struct.pack("<H12xQ14xHH6x", cpu, 64, 56, 1)
    return header + struct.pack("<I4xQ16xQ16x", 3 if linker else 1, 120, len(linker)) + linker


INTEL, ARM, MAC = elf(62), elf(183), b"\xcf\xfa\xed\xfe\x0c\0\0\x01"


def read(folder, *contents):
    for number, content in enumerate(contents):
        (folder / str(number)).write_bytes(content)
    return [script.Binary.read(folder / str(number)) for number in range(len(contents))]


def programs_in(path):
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as wheel:
            found = [it for it in wheel.infolist() if it.external_attr >> 16 & 0o111]
            return {Path(it.filename).name: wheel.read(it) for it in found}
    with tarfile.open(path) as tar:
        return {Path(it.name).name: tar.extractfile(it).read() for it in tar if it.mode & 0o111}


@pytest.fixture
def dist(tmp_path):
    (tmp_path / "dist").mkdir()
    (tmp_path / "notices").mkdir()
    binaries = read(tmp_path, INTEL, ARM, MAC)
    script.write_packages(tmp_path / "dist", PACKAGE, binaries, tmp_path / "notices", {})
    return tmp_path / "dist"


def test_each_package_has_its_binary_and_those_for_workspaces(dist):
    intel, arm = {"toolbay": INTEL}, {"toolbay": ARM, "toolbay-linux-x86_64": INTEL}
    mac = {"toolbay": MAC, "toolbay-linux-x86_64": INTEL, "toolbay-linux-aarch64": ARM}
    found = {path.name.removeprefix("toolbay-1.2.3-"): path for path in dist.iterdir()}
    assert found.pop("toolbay-linux-x86_64").read_bytes() == INTEL
    assert found.pop("toolbay-linux-aarch64").read_bytes() == ARM
    assert {name: programs_in(path) for name, path in found.items()} == {
        "x86_64-unknown-linux-musl.tar.gz": intel,
        "py3-none-manylinux_2_17_x86_64.musllinux_1_1_x86_64.whl": intel,
        "linux-x64.tgz": intel,
        "aarch64-unknown-linux-musl.tar.gz": arm,
        "py3-none-manylinux_2_17_aarch64.musllinux_1_1_aarch64.whl": arm,
        "linux-arm64.tgz": arm,
        "aarch64-apple-darwin.tar.gz": mac,
        "py3-none-macosx_11_0_arm64.whl": mac,
        "darwin-arm64.tgz": mac,
    }
    with tarfile.open(found["linux-arm64.tgz"]) as tar:
        manifest = json.load(tar.extractfile("package/package.json"))
    assert (manifest["os"], manifest["cpu"], manifest.get("libc")) == (["linux"], ["arm64"], None)


@pytest.mark.parametrize(
    ("system", "wanted"),
    [("manylinux_2_17_x86_64", INTEL), ("musllinux_1_1_aarch64", ARM), ("macosx_14_0_arm64", MAC)],
    ids=["glibc", "musl", "macos"],
)
def test_pip_picks_the_wheel_for_a_system(dist, tmp_path, system, wanted):
    flags = ["--quiet", "--no-index", "--no-compile", "--only-binary=:all:", "--platform", system]
    where = ["--find-links", dist, "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, *where, "toolbay"], check=True)
    assert (tmp_path / "site/bin/toolbay").read_bytes() == wanted


def test_a_binary_that_needs_a_c_library_is_not_offered_as_static(tmp_path):
    glibc = elf(62, b"/lib64/ld-linux-x86-64.so.2") + b"\0GLIBC_2.9\0GLIBC_2.34\0"
    binaries = read(tmp_path, glibc, elf(183, b"/lib/ld-musl-aarch64.so.1"), MAC)
    tags = [binary.wheel_platforms for binary in binaries[:2]]
    assert tags == [["manylinux_2_34_x86_64"], ["musllinux_1_2_aarch64"]]
    assert list(script.programs("", binaries[2], binaries)) == ["toolbay"]


@pytest.mark.parametrize("content", [b"", b"#!/bin/sh\n", INTEL[:70], elf(40)])
def test_what_is_no_program_is_refused(tmp_path, content):
    with pytest.raises(SystemExit, match="no program for 64-bit Linux or macOS"):
        read(tmp_path, content)


def test_other_components_are_refused(tmp_path):
    real, exported = Path(os.environ["TOOLBAY_BIN"]), tmp_path / "exported"
    subprocess.run([real, "export", exported], check=True)
    script.check_components([script.Binary.read(real)], exported)

    all_of_them = b"".join(file.read_bytes() for file in exported.glob("*.wasm"))
    grep = (exported / "grep.wasm").read_bytes()
    others = read(tmp_path, ARM + all_of_them.replace(grep, grep[:-1] + bytes([grep[-1] ^ 1])))
    with pytest.raises(SystemExit, match=r"other components than the rest: grep\.wasm\. "):
        script.check_components(others, exported)
