import hashlib
import subprocess
import sys
import threading
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from cktune.hip.cache import digest
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.results import SetupError
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain import download, rocm
from cktune.hip.toolchain.find import find_toolchains, set_up_toolchain
from servers import eventually


def find_toolchain(settings):
    return next(find_toolchains(settings))


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """Settings for a machine with no compiler and no ROCm."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setattr(rocm, "SYSTEM_ROOTS", ())
    return BuildSettings(cache=tmp_path / "cache", clang=None, ck=None, rocm=None)


def test_a_bare_machine_gets_every_pinned_part(bare):
    parts = {download.CK, download.CLANG, download.HIP_HEADERS, download.DEVICE_LIBRARIES}
    assert set(find_toolchain(bare).missing) == parts
    assert not bare.cache.exists()


def install(root, runtime="lib/libamdhip64.so.7", clang="llvm/bin/clang++", major=7, refuses="no"):
    """Its clang does all that it is asked, unless an argument holds `refuses`."""
    files = {
        "include/hip/hip_version.h": f"#define HIP_VERSION_MAJOR {major}",
        runtime: "gfx942\0",
        clang: f'#!/bin/sh\ncase "$*" in *{refuses}) echo "error: refused"; exit 1; esac; echo $0',
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / clang).chmod(0o755)
    return root


def test_rocm_supplies_all_but_ck(bare, tmp_path):
    install(tmp_path)
    toolchain = find_toolchain(bare)
    assert toolchain.missing == (download.CK,)
    assert (toolchain.clang, toolchain.hip) == (tmp_path / "llvm/bin/clang++", tmp_path)
    assert rocm.find_runtime(bare, []) == tmp_path / "lib/libamdhip64.so.7"


def test_rocm_from_pip_or_a_distribution_is_found(bare, tmp_path, monkeypatch):
    usr = install(tmp_path / "usr", "lib/x86_64-linux-gnu/libamdhip64.so.6")
    debian_12 = install(tmp_path / "old", "lib/x86_64-linux-gnu/libamdhip64.so.5", major=5)
    monkeypatch.setattr(rocm, "SYSTEM_ROOTS", (debian_12, usr))
    core = install(tmp_path / "site/_rocm_sdk_core", clang="lib/llvm/bin/clang++")
    monkeypatch.syspath_prepend(tmp_path / "site")
    devel = install(tmp_path / "devel")
    (tmp_path / "rocm-sdk").write_text(f'#!/bin/sh\n[ "$*" = "path --root" ] && echo {devel}')
    (tmp_path / "rocm-sdk").chmod(0o755)
    assert [each.root for each in rocm.find_rocms(bare)] == [devel, core, usr]
    assert rocm.Rocm(core).clang == core / "lib/llvm/bin/clang++"

    newest = usr / "lib/x86_64-linux-gnu/libamdhip64.so.6"
    newest.write_text("gfx942\0gfx950\0")
    assert rocm.find_runtime(bare, ["gfx942"]).is_relative_to(devel)
    assert rocm.find_runtime(bare, ["gfx950"]) == newest
    assert (
        replace(find_toolchain(bare), hip=Path("/usr")).search_flags[-1] == "-idirafter/usr/include"
    )


@pytest.mark.compiles
def test_a_rocm_that_cannot_compile_ck_is_passed_over_aloud(build_settings, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(
        "cktune.hip.toolchain.find.log.warning", lambda *given: warnings.append(given)
    )
    settings = build_settings.model_copy(update={"rocm": install(tmp_path, refuses="probe.bc")})
    toolchain = set_up_toolchain(settings, None, Processes())
    assert not any(path.is_relative_to(tmp_path) for path in (toolchain.clang, toolchain.hip))
    assert f"{tmp_path}/llvm/bin/clang++ with" in str(warnings[0]) and "refused" in str(warnings[0])

    named = build_settings.model_copy(update={"clang": str(toolchain.clang)})
    assert set_up_toolchain(named, None, Processes()).needs_probe  # and it has passed
    with pytest.raises(SetupError, match="CK does not compile"):
        named = settings.model_copy(update={"clang": f"{tmp_path}/llvm/bin/clang++"})
        set_up_toolchain(named, None, Processes())


def test_the_digest_covers_ck_tile_and_keeps_the_pinned_name(bare, tmp_path, monkeypatch):
    for name in ("ck/ck.hpp", "ck_tile/core.hpp"):
        (tmp_path / "include" / name).parent.mkdir(parents=True)
        (tmp_path / "include" / name).write_text("pinned")
    classic, tile = (digest(list((tmp_path / "include" / x).iterdir())) for x in ("ck", "ck_tile"))
    monkeypatch.setattr("cktune.hip.toolchain.find._PINNED_TILE", tile)
    settings = bare.model_copy(update={"ck": tmp_path})
    assert find_toolchain(settings).ck_digest == classic
    (tmp_path / "include/ck_tile/core.hpp").write_text("changed")
    assert find_toolchain(settings).ck_digest.startswith(f"{classic}+")


def test_conda_packages_come_from_the_named_mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("CKTUNE_CONDA_CHANNEL", f"file://{tmp_path}/mirror")
    with pytest.raises(SetupError, match=f"{tmp_path.name}/mirror"):
        download.DEVICE_LIBRARIES.install(tmp_path)


@pytest.mark.parametrize("name", ["clang", "ck", "rocm"])
def test_a_named_part_that_is_not_there_is_an_error(bare, tmp_path, name):
    settings = BuildSettings(**bare.model_dump() | {name: str(tmp_path / "nothing")})
    with pytest.raises(SetupError, match=f"CKTUNE_{name.upper()} is"):
        find_toolchain(settings)


@pytest.fixture
def part(tmp_path, monkeypatch):
    wheel = tmp_path / "parcel-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("parcel/inner/a.h", "wanted")
        archive.writestr("parcel/other.py", "not wanted")
        archive.writestr("parcel-1.0.dist-info/METADATA", "Name: parcel\nVersion: 1.0\n")
        archive.writestr("parcel-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    checksum = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return download.WheelFolder(
        "p", "a parcel", 1, "do without", "parcel==1.0", checksum, "parcel/inner/"
    )


def test_a_wheel_is_unpacked_over_an_interrupted_attempt(part, tmp_path):
    part.folder(tmp_path).mkdir(parents=True)
    (part.folder(tmp_path) / "left-over").touch()
    assert {file.name for file in part.install(tmp_path).iterdir()} == {"a.h", ".complete"}


def test_a_companion_comes_with_the_same_download(part, tmp_path):
    companion = replace(part, name="c", requirement="absent", inside="parcel-1.0.dist-info/")
    replace(part, companions=(companion,)).install(tmp_path)
    assert (companion.install(tmp_path) / "WHEEL").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"sha256": "0"}, "pinned checksum"), ({"requirement": "parcel==2.0"}, "parcel==2.0")],
)
def test_a_failed_download_says_why_and_installs_nothing(part, tmp_path, change, cause):
    with pytest.raises(SetupError, match=rf"{cause}\nTry again, or do without"):
        replace(part, **change).install(tmp_path)
    assert not part.is_installed(tmp_path)


def test_the_next_set_up_removes_what_a_killed_one_left(part, tmp_path):
    code = f"""
import os, pathlib, sys
from cktune.hip.toolchain import download
def fetch(self, folder, downloads):
    folder.mkdir(), (downloads / "half").touch(), os._exit(9)
download.CondaPackages._fetch = fetch
download.CLANG.install(pathlib.Path({str(tmp_path)!r}))
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    (mine := tmp_path / "toolchain/mine").mkdir()

    def folders():
        return {each for each in mine.parent.iterdir() if each.is_dir()}

    assert len(folders()) == 3
    assert {part.install(tmp_path), mine} == folders()


def test_stopping_kills_grandchildren_too(tmp_path):
    processes, note = Processes(), tmp_path / "pid"

    def stop_once_started():
        while not (note.exists() and note.read_text()):
            time.sleep(0.01)
        processes.stop()

    threading.Thread(target=stop_once_started).start()
    with pytest.raises(StoppedError):
        processes.run(["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $! > pid; wait"], cwd=tmp_path)

    def has_died():
        statuses = {p.pid: p.info["status"] for p in psutil.process_iter(["status"])}
        return statuses.get(int(note.read_text()), psutil.STATUS_ZOMBIE) == psutil.STATUS_ZOMBIE

    eventually(has_died)


def test_a_deadline_ends_its_block_and_no_more():
    processes = Processes()
    with processes.until(0.1):
        processes.run(["sleep", "600"])
        pytest.fail("the block went on")
    assert processes.run([sys.executable, "-c", "print(1)"]).stdout == "1\n"


def test_a_part_that_is_set_up_through_a_link_learns_its_lasting_path(tmp_path):
    class Part(download.Package):
        def _fetch(self, folder, downloads):
            folder.mkdir()
            (folder / "prefix").write_text(str(folder))

    for name in ("lasting", "passing"):
        (tmp_path / name).mkdir()
    (tmp_path / "passing/toolchain").symlink_to(tmp_path / "lasting")
    folder = Part("part", "a part", 1, "").install(tmp_path / "passing")
    assert (folder / "prefix").read_text() == str(tmp_path.resolve() / "lasting/part")
