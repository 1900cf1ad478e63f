"""A fake executor whose times depend on the problem too."""

from math import ceil

from cktune.hip.results import Measurement, Outcome
from fakes import RESOURCES, STOCK, FakeExecutor


class NetworkExecutor(FakeExecutor):
    """A time grows with the padded work, and falls with the tile's width."""

    def __init__(self, **environment):
        super().__init__(**environment)
        self.built, self.pairs, self.repeats = [], [], []
        self.fails = lambda instance, problem: False
        self.penalty = lambda instance: 3 if instance.row == STOCK.row else 1

    def ms(self, plan):
        (m, n, k), tile = plan.problem.gemm, plan.instance.tile
        work = m * k * ceil(n / tile.n) * (tile.n + 16) * (1 + 8 / tile.m)
        return work / 1e9 * self.penalty(plan.instance)

    def build(self, instances, draft=False, problems=()):
        self.built += [instances] * draft
        return super().build(instances, draft)

    def measure(self, plan, give_up_ms):
        if give_up_ms is None:
            return super().measure(plan, give_up_ms)
        self.processes.raise_if_stopped()
        self.pairs.append((plan.instance, plan.problem))
        if self.fails(plan.instance, plan.problem):
            return Measurement(plan.instance, Outcome.WRONG, "garbage")
        samples = (self.ms(plan),) * 5 if self.device.is_timed else ()
        return Measurement(plan.instance, Outcome.OK, "", samples, RESOURCES)

    def compare(self, plans):
        return [(self.ms(plan),) * 9 for plan in plans]

    def repeat(self, plan, case, warmup, rounds):
        self.repeats.append((case, warmup, rounds))
        return (2.0,) * rounds
