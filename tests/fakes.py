"""An executor that invents its results, for testing what stands on top of the real one."""

import json
import os
import shlex
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from cktune.codegen.flags import default_flags
from cktune.hip.builds.builder import Build
from cktune.hip.cache import Cache, digest
from cktune.hip.executor import Plan
from cktune.hip.processes import Processes
from cktune.hip.results import Backend, Environment, Measurement, Outcome, Resources
from cktune.hip.run.devices import Device
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain.find import PINNED_CK
from cktune.hip.versions import emulation_version
from cktune.service.store.lookup import Setup, exact_answer
from samples import DENOISER_LINE, GFX1030, HALF_COPY

STOCK = HALF_COPY
FEW = {"BlockSize": 256, "MPerBlock": [64, 128], "NPerBlock": 64}  # a space that is quick to solve
JOB = {"problem": DENOISER_LINE, "arch": "gfx1030", "family": "dl", "set": FEW, "trials": 4}
FLAGS = shlex.join(default_flags())
ENVIRONMENT = Environment(
    "gfx1030", "rocm", "Some GPU", 100, PINNED_CK, "clang", FLAGS, "test", "HIP"
)
RESOURCES = Resources(100, 50, 4096, 0, 0, 0)


def invented_ms(instance):
    if instance == STOCK:
        return 9.0
    return 1 + abs(instance.params["MPerBlock"] - 64) / 256 + instance.params.get("K1", 8) / 20


class FakeExecutor:
    def __init__(self, **environment):
        backend = Backend(environment.get("backend", "rocm"))
        is_timed = backend.is_gpu and environment.get("method") != "untimed"
        runtime = "HIP" if backend.runs_machine_code else emulation_version()
        self.environment = replace(ENVIRONMENT, **{"runtime": runtime} | environment)
        chip = GFX1030.chip if is_timed else None
        self.device = Device(backend, self.environment.device, GFX1030, 100, chip)
        self.time_of = self.final_time_of = invented_ms
        self.outcome_of = lambda instance: Outcome.OK
        self.stall_after = None  # measurements, after which a build never ends
        self.final_outcome_of = lambda instance: Outcome.OK
        self.measured, self.in_final = [], []

    @contextmanager
    def open(self, target, backend, *, ops, flags, settings, processes):
        self.processes = processes or Processes()
        yield self

    def stock(self, family, problem):
        return [STOCK.fitted(problem)] if family is STOCK.family else []

    def check_room(self, problem):
        pass

    def reference(self, problem):
        pass

    def kernels(self, instance, problem):
        pass

    def has_draft(self, instance):
        return False

    def build(self, instances, draft=False, problems=()):
        is_new = draft and not set(instances) <= set(self.measured)
        while is_new and self.stall_after is not None and len(self.measured) >= self.stall_after:
            self.processes.raise_if_stopped()
            time.sleep(0.01)
        return [Build(instance, Path(), "") for instance in instances]

    def plan(self, build, problem):
        return Plan(build.instance, problem, None, RESOURCES)

    def measure(self, plan, give_up_ms):
        self.processes.raise_if_stopped()
        if give_up_ms is None:
            self.in_final.append(plan.instance)
            return Measurement(
                plan.instance, self.final_outcome_of(plan.instance), "", (), RESOURCES
            )
        self.measured.append(plan.instance)
        outcome = self.outcome_of(plan.instance)
        is_timed = self.device.is_timed and outcome == "ok"
        samples = (self.time_of(plan.instance),) * 5 if is_timed else ()
        return Measurement(plan.instance, outcome, "", samples, RESOURCES)

    def compare(self, plans):
        return [(self.final_time_of(plan.instance),) * 9 for plan in plans]


class Ledger:
    """What the fake executors of several processes have done, and where they are to halt."""

    def __init__(self, folder):
        self._file, self._hold = Path(folder, "ledger"), Path(folder, "hold")
        self._file.touch()

    def write(self, step, **facts):
        with self._file.open("a") as file:
            file.write(json.dumps({"step": step, "home": Path.cwd().name, **facts}) + "\n")

    def read(self, step):
        entries = map(json.loads, self._file.read_text().splitlines())
        return [entry for entry in entries if entry["step"] == step]

    def hold(self, step, after=0):
        """From that many measurements on, `step` waits in a child process that has a child."""
        self._hold.write_text(f"{step} {after}")

    def release(self):
        self._hold.unlink()

    def pass_gate(self, step, processes):
        held, after = self._hold.read_text().split() if self._hold.exists() else ("", 0)
        if held == step and len(self.read("measure")) >= int(after):
            self.write("held")
            wait = '(while [ -e "$0" ]; do sleep 0.1; done); true'
            processes.run(["sh", "-c", wait, self._hold])


class SharedFakeExecutor(FakeExecutor):
    """For a server or a worker in a process of its own. Its builds are files in its own cache."""

    def __init__(self, toolchain=None, device=None, flags=(), processes=None, data=None):
        super().__init__()
        self.processes, self._ledger = processes, Ledger(os.environ["FAKE_FOLDER"])
        self.toolchain, self._cache = toolchain, Cache(BuildSettings().cache)

    @classmethod
    @contextmanager
    def open(cls, target, backend, *, ops, flags, settings, processes):
        yield cls(processes=processes)

    def build(self, instances, draft=False, problems=()):
        self._ledger.pass_gate("build", self.processes)
        if os.environ.get("FAKE_FULL_DISK"):
            Path("/dev/full").write_text("code")
        return [self._build(instance, draft) for instance in instances]

    def _build(self, instance, draft):
        self._ledger.write("build" if draft else "final build", row=instance.row)
        key = f"batch-{digest([], instance.row)}"
        folder = self._cache.get(key, lambda made: (made / "code").write_text(instance.row))
        return Build(instance, folder, "entry")

    def plan(self, build, problem):
        assert (build.folder / "code").read_text() == build.instance.row
        assert build.folder.is_relative_to(Path.cwd())
        return super().plan(build, problem)

    def measure(self, plan, give_up_ms):
        if give_up_ms is None:
            return super().measure(plan, give_up_ms)
        started = time.time()
        self._ledger.pass_gate("measure", self.processes)
        time.sleep(0.02)
        facts = {"row": plan.instance.row, "problem": str(plan.problem)}
        self._ledger.write("measure", started=started, ended=time.time(), **facts)
        return super().measure(plan, give_up_ms)

    def compare(self, plans):
        self._ledger.pass_gate("compare", self.processes)
        self._ledger.write("compare")
        return super().compare(plans)


def install():
    """Makes this process's `serve` or `worker` use the fake executor."""
    from cktune.service.tuning import executors

    executors.LocalExecutor = SharedFakeExecutor
    if "worker" in sys.argv:
        from cktune.service.cluster import broker, handler, worker

        compiler = os.environ.get("FAKE_COMPILER", "clang")
        toolchain = SimpleNamespace(cache=Path.cwd(), compiler=compiler, ck_digest=PINNED_CK)
        toolchain.ck_flags, handler.LocalExecutor = default_flags, SharedFakeExecutor
        device = replace(FakeExecutor().device, backend=Backend.CUDA)
        worker.choose_device = lambda settings, backend, target, processes: (
            toolchain,
            replace(device, target=target),
        )
        broker.SILENCE_SECONDS = 6


def stored_answer(store, problem, target, **setup):
    return exact_answer(store, problem, Setup(target, **setup))
