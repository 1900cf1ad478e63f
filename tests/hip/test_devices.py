"""The rocm back end, on a fake HIP runtime that reports several devices."""

import threading

import pytest

from cktune.hip.executor import Plan
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.results import Outcome, SetupError
from cktune.hip.run import gpu_lock
from cktune.hip.run.devices import Gpu
from cktune.hip.run.gpu_lock import GpuLocks
from cktune.hip.run.hip_api import Program
from cktune.hip.run.limits import launch_seconds
from cktune.solver import read_problem
from samples import GEMM_XDL, SMALL

pytestmark = pytest.mark.compiles

INTEGRATED = "AMD Radeon Graphics|gfx1036|1|2|1"
XTX = "AMD Radeon RX 7900 XTX|gfx1100|48|24|0"
XT = "AMD Radeon RX 7900 XT|gfx1100|42|20|0"
MI300X = "AMD Instinct MI300X|gfx942:sramecc+:xnack-|304|192|0"
MI355X = "AMD Instinct MI355X|gfx950|256|288|0"
ONE = read_problem("gemm fp32 M=1 N=1 K=1")


def measure(executor, built, entry="multiplies", **program):
    return executor.measure(
        Plan(SMALL, ONE, Program(built / "candidates.so", entry, **program), None)
    )


def test_an_integrated_gpu_is_neither_chosen_nor_left_visible(machine, built):
    executor = machine(INTEGRATED, XTX, backend=None)  # with no /dev/kfd, only the runtime can tell
    where = executor.environment
    assert (where.backend, where.arch, where.compute_units) == ("rocm", "gfx1100", 96)
    assert (where.runtime, measure(executor, built).time_ms) == ("HIP 6.4.43484", 2)
    assert machine(INTEGRATED, XTX, arch="gfx1036").device.gpus[0].selector == "0"


def test_an_executor_uses_all_like_gpus_and_no_other(machine, built, monkeypatch):
    executor = machine(XT, XTX, MI355X, XTX, "Old|gfx1010|20|8|0")
    assert [gpu.selector for gpu in executor.device.gpus] == ["1", "3"]
    assert measure(executor, built).time_ms == 2
    with executor._gpus.turn(alone=True):
        assert measure(executor, built).time_ms == 4
    assert machine(XT, XTX, arch="RX 7900 XT").device.chip.memory_gb_s == 800
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "3,0")
    assert [gpu.address for gpu in machine(XT, XTX, XTX, XTX).device.gpus] == ["0000:03:00.0"]


def test_gpus_without_names_are_told_apart(machine):
    kinds = ("|gfx942|304|192|0", "AMD Radeon Graphics|gfx942|304|256|0", "|gfx942|80|192|0")
    first, second, third = (machine(kind) for kind in kinds)
    assert first.environment.device == "AMD GPU (gfx942, 192 GiB, 2100 MHz)"
    assert "256 GiB" in second.environment.device
    assert third.environment.compute_units == third.device.target.chip.compute_units == 80


def test_a_gpu_that_cannot_serve_is_named(machine):
    with pytest.raises(SetupError, match=r"MI300X \(gfx942.*cannot run code for gfx1100"):
        machine(MI300X, arch="gfx1100")
    with pytest.raises(SetupError, match=r"Old \(gfx1010\), which CK's kernels do not run on"):
        machine("Old|gfx1010|20|8|0")


def test_a_runtime_that_is_too_old_for_the_card_says_so(machine, tmp_path, monkeypatch):
    with pytest.raises(SetupError, match="too old for gfx950"):
        machine(MI355X, arch="gfx950")
    (tmp_path / "1").mkdir()
    (tmp_path / "1/properties").write_text("simd_count 1024\ngfx_target_version 90500\n")
    warnings = []
    monkeypatch.setattr("cktune.hip.run.devices.log.warning", lambda *given: warnings.append(given))
    assert machine(MI355X, INTEGRATED).device.target.name == "gfx1036"
    assert "too old for gfx950" in str(warnings)


def test_an_emulated_gpu_verifies_and_is_never_timed(machine, built):
    executor = machine(MI300X, kind="emulated", backend=None)
    where, result = executor.environment, measure(executor, built)
    assert (where.backend, where.device, where.method) == ("emulator", "rocjitsu", "untimed")
    assert (result.outcome, result.samples_ms) == (Outcome.OK, ())
    assert measure(executor, built, "writes_nothing").outcome is Outcome.WRONG


def test_a_hung_launch_has_a_limit_of_its_own(machine, built):
    executor = machine(MI300X)
    assert measure(executor, built, "hangs", launch_seconds=1).outcome is Outcome.HUNG
    large = read_problem("gemm fp16 M=8192 N=8192 K=8192 layout=rcr")
    assert launch_seconds(GEMM_XDL, large, executor.device) < 30


def test_a_gpu_has_one_lock_on_its_machine_and_none_on_another(tmp_path, monkeypatch):
    def is_free(cache, gpu):
        (tmp_path / cache).mkdir(exist_ok=True)
        processes = Processes()
        threading.Timer(0.2, processes.stop).start()
        try:
            with GpuLocks(tmp_path / cache, [gpu], processes).turn(alone=True):
                return True
        except StoppedError:
            return False

    monkeypatch.setattr(gpu_lock, "MACHINE_FOLDER", tmp_path)
    (tmp_path / "home").mkdir()
    with GpuLocks(tmp_path / "home", [Gpu("a", 2**40, "0")], Processes()).turn(alone=True):
        assert not is_free("another user's", Gpu("a", 2**40, "GPU-uuid"))
        assert is_free("home", Gpu("b", 2**40, "0"))
        monkeypatch.setattr(gpu_lock, "MACHINE_FOLDER", tmp_path / "another user's")
        assert not is_free("home", Gpu("a", 2**40, "0"))  # from a container
        (tmp_path / "boot").write_text("another node")
        monkeypatch.setattr(gpu_lock, "BOOT_ID", tmp_path / "boot")
        assert is_free("home", Gpu("a", 2**40, "0"))
