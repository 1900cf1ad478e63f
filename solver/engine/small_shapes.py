"""Small problems on which to verify an instance where a large one would take too long."""

from math import lcm

from cktune.solver.engine.checking import violations
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Instance
from cktune.solver.model.problem import Problem
from cktune.solver.ops import OPS


def probes(instance: Instance, target: Target) -> list[Problem]:
    """One problem for each number of steps along K, until the instance's main loop has run twice.
    These take every path through the loop and its tail.

    Each problem starts as a whole number of tiles, and is then made as awkward as the instance
    allows: partial tiles, unaligned lengths, strides, padding.
    """
    own_violations = violations(instance, target)

    def is_legal(problem: Problem) -> bool:
        return violations(instance, target, problem) == own_violations

    most = max(2 * min(instance.stages(target), 8) + 2, 4)
    found = (OPS[instance.family.op].probe(instance, n, is_legal) for n in range(1, most + 1))
    return list(dict.fromkeys(filter(None, found)))


def reduced(problem: Problem, instance: Instance, target: Target) -> Problem:
    """`problem` with fewer whole tiles.

    Filter, strides and padding stay. So do the partial tiles, the alignment of the channels, and
    the steps along K that are left over after the main loop.
    """
    stages = instance.stages(target)
    step = instance.tile.k * instance.split
    period, least = step * lcm(2, stages), step * max(5, stages + 2)
    smaller = OPS[problem.op].smaller(problem, instance, period, least)
    count = len(violations(instance, target, problem))
    return next((p for p in smaller if len(violations(instance, target, p)) <= count), problem)
