"""An executor that answers from recorded times, so that whole jobs replay without a GPU."""

from collections.abc import Mapping, Sequence

from cktune.hip.processes import Processes
from cktune.hip.results import Backend, Environment, Measurement, Outcome
from cktune.hip.run.devices import Device
from cktune.solver import Family, Instance, Problem, find_target
from cktune.solver.hardware.targets import Chip


class ReplayExecutor:
    """`times` has None for a failure. Nothing is built beforehand."""

    def __init__(
        self,
        environment: Environment,
        chip: Chip,
        times: Mapping[Instance, float | None],
        stock: Sequence[Instance] = (),
    ) -> None:
        where = self.environment = environment
        backend, target = Backend(where.backend), find_target(where.arch)
        self.device = Device(backend, where.device, target, where.compute_units, chip)
        self.processes, self._times, self._stock = Processes(), times, stock
        self.built: set[Instance] = set()
        self.check_room = self.reference = self.has_draft = lambda _: False
        self.kernels = lambda *_: None
        self.plan = lambda instance, _: instance

    def stock(self, family: Family, _: Problem) -> list[Instance]:
        return [each for each in self._stock if each.family is family]

    def build(self, instances: Sequence[Instance], **_: object) -> Sequence[Instance]:
        self.built.update(instances)
        return instances

    def measure(self, instance: Instance, _: float | None) -> Measurement:
        ms = self._times[instance]
        return Measurement(instance, Outcome.OK if ms else Outcome.WRONG, "", (ms,) if ms else ())

    def compare(self, instances: Sequence[Instance]) -> list[tuple[float | None]]:
        return [(self._times[instance],) for instance in instances]
