"""A bench that invents its results, for testing what stands on top of the real one."""

import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cktune.hip.bench import Bench, Plan
from cktune.hip.builder import Build
from cktune.hip.devices import Device
from cktune.hip.outcomes import Environment, Measurement, Outcome, Resources
from cktune.hip.processes import Processes
from cktune.hip.toolchain import PINNED_CK
from cktune.solver import Signature
from samples import GFX1030, HALF_COPY

STOCK = HALF_COPY
ENVIRONMENT = Environment("gfx1030", "cuda", "Some GPU", 100, PINNED_CK, "clang", "", "test")
RESOURCES = Resources(100, 50, 4096, 0, 0, 0)


def invented_ms(instance):
    if instance == STOCK:
        return 9.0
    return 1 + abs(instance.params["MPerBlock"] - 64) / 256 + instance.params["K1"] / 20


class FakeBench:
    pool = Bench.pool

    def __init__(self, **environment):
        self.environment = replace(ENVIRONMENT, **environment)
        backend, name = self.environment.backend, self.environment.device
        self.device = Device(backend, name, GFX1030, GFX1030.chip, 100, 2**40)
        self.is_timed = backend != "cpu"
        self.builder = self
        self.time_of = self.race_time_of = invented_ms
        self.outcome_of = lambda instance: Outcome.OK
        self.stall_after = None  # measurements, after which a build never ends
        self.measured = []

    @contextmanager
    def open(self, target, backend, *, flags, settings, processes):
        self.processes = processes or Processes()
        yield self

    def stock(self, family, problem):
        shipped = replace(STOCK, signature=Signature.of(problem))
        return [shipped] if family is STOCK.family else []

    def check_room(self, problem):
        pass

    def reference(self, problem):
        pass

    def cached(self, instance):
        return None

    def build(self, instances):
        is_new = not set(instances) <= set(self.measured)
        while is_new and self.stall_after is not None and len(self.measured) >= self.stall_after:
            self.processes.raise_if_stopped()
            time.sleep(0.01)
        return [Build(instance, Path(), "") for instance in instances]

    def plan(self, build, problem):
        return Plan(build.instance, problem, None, RESOURCES)

    def measure(self, plan, give_up_ms):
        self.measured.append(plan.instance)
        outcome = self.outcome_of(plan.instance)
        samples = (self.time_of(plan.instance),) * 5 if self.is_timed and outcome == "ok" else ()
        return Measurement(plan.instance, outcome, "", samples, RESOURCES)

    def race(self, plans):
        return [(self.race_time_of(plan.instance),) * 9 for plan in plans]
