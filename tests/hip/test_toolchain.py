import hashlib
import sys
import threading
import time
import zipfile
from dataclasses import replace

import psutil
import pytest

from cktune.hip import provision
from cktune.hip.cache import Cache
from cktune.hip.devices import amd_device
from cktune.hip.outcomes import SetupError
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.session import DeviceFacts
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain import find_toolchain
from cktune.solver import find_target


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """Settings for a machine with no compiler and no ROCm."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    return BuildSettings(cache=tmp_path / "cache", clang=None, ck=None, rocm=None)


def test_a_bare_machine_gets_every_pinned_part(bare):
    parts = {provision.CK, provision.CLANG, provision.HIP_HEADERS, provision.DEVICE_LIBRARIES}
    assert set(find_toolchain(bare).missing) == parts
    assert not bare.cache.exists()


def test_rocm_supplies_all_but_ck(bare, tmp_path):
    for name in ("include/hip/hip_version.h", "lib/libamdhip64.so", "llvm/bin/clang++"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('#!/bin/sh\necho "$0"\n')
    (tmp_path / "llvm/bin/clang++").chmod(0o755)
    toolchain = find_toolchain(bare)
    assert toolchain.missing == (provision.CK,)
    assert (toolchain.clang, toolchain.hip) == (tmp_path / "llvm/bin/clang++", tmp_path)
    assert toolchain.runtime_folder() == tmp_path / "lib"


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
    return provision.WheelFolder(
        "p", "a parcel", 1, "do without", "parcel==1.0", checksum, "parcel/inner/"
    )


def test_a_wheel_is_unpacked_over_an_interrupted_attempt(part, tmp_path):
    part.folder(tmp_path).mkdir(parents=True)
    (part.folder(tmp_path) / "left-over").touch()
    assert {file.name for file in part.install(tmp_path).iterdir()} == {"a.h", ".complete"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"sha256": "0"}, "pinned checksum"), ({"requirement": "parcel==2.0"}, "parcel==2.0")],
)
def test_a_failed_download_says_why_and_installs_nothing(part, tmp_path, change, cause):
    with pytest.raises(SetupError, match=rf"{cause}\nTry again, or do without"):
        replace(part, **change).install(tmp_path)
    assert not part.is_installed(tmp_path)


def test_a_damaged_cache_entry_is_made_again(tmp_path):
    cache, made = Cache(tmp_path), []

    def make(folder):
        made.append((folder / "file").write_text("whole"))

    folder = cache.get("key", make)
    assert cache.get("key", make) == folder and len(made) == 1
    (folder / "file").write_text("wh")
    assert (cache.get("key", make) / "file").read_text() == "whole"


def test_stopping_kills_grandchildren_too(tmp_path):
    processes, note = Processes(), tmp_path / "pid"

    def stop_once_started():
        while not (note.exists() and note.read_text()):
            time.sleep(0.01)
        processes.stop()

    threading.Thread(target=stop_once_started).start()
    with pytest.raises(StoppedError):
        processes.run(["sh", "-c", "sleep 600 & echo $! > pid; wait"], cwd=tmp_path)
    pid = int(note.read_text())
    statuses = [p.info["status"] for p in psutil.process_iter(["status"]) if p.pid == pid]
    assert psutil.STATUS_SLEEPING not in statuses


def test_a_deadline_ends_its_block_and_no_more():
    processes = Processes()
    with processes.until(0.1):
        processes.run(["sleep", "600"])
        pytest.fail("the block went on")
    assert processes.run([sys.executable, "-c", "print(1)"]).stdout == "1\n"


@pytest.mark.parametrize(
    ("arch", "reported", "units"), [("gfx942:sramecc+:xnack-", 80, 80), ("gfx1100", 48, 96)]
)
def test_an_amd_gpus_compute_units(arch, reported, units, monkeypatch):
    monkeypatch.delenv("GPU_ENABLE_WGP_MODE", raising=False)
    facts = DeviceFacts("Card", arch, reported, 2_000_000, *[0] * 6)
    device = amd_device(facts, None)
    assert (device.compute_units, device.chip.compute_units) == (units, units)
    with pytest.raises(SetupError, match="cannot run code for gfx1030"):
        amd_device(facts, find_target("gfx1030"))
