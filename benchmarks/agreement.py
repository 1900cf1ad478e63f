"""Does `check` agree with what really happens? Builds and runs instances, and compares.

    python benchmarks/agreement.py --proposals 60 --mutants 120

Proposals are drawn from `solve`, over targets, types, layouts, dimensions and epilogues. Mutants
are proposals with random changes: half of them still legal, and half breaking exactly one rule.
It fails if an accepted instance is not right.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice

from cktune.codegen import instance_line
from cktune.hip.bench import Bench
from cktune.hip.outcomes import Measurement
from cktune.hip.settings import load_settings
from cktune.service.proving import prove
from cktune.solver import ConflictError, Instance, Space, Target, find_target
from cktune.solver.family import Value
from cktune.solver.problem import EPILOGUES, GROUPS_FIRST, layout_name
from cktune.solver.verdict import violations

TARGETS = "gfx906 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1151 gfx1201"
Case = tuple[Target, Instance]


def proposals(rng: random.Random, targets: list[Target], *, unusual: bool) -> Iterator[Case]:
    """Unusual ones have small blocks and odd lengths, which also compile quickly."""
    while True:
        target, ndim = rng.choice(targets), rng.choice([1, 2, 2, 3])
        pins = {"K0PerBlock": rng.choice([2, 3, 4, 6]), "BlockSize": rng.choice([8, 12, 16, 48])}
        problem = (
            f"conv-fwd {rng.choice(['fp16', 'fp16', 'bf16', 'fp32', 'int8'])} "
            f"C={192 if unusual else rng.choice([3, 12, 192, 192])} K={rng.choice([3, 48, 192])} "
            f"input={'x'.join(['32'] * ndim)} filter={rng.choice([1, 3, 3])} "
            f"stride={rng.choice([1, 2])} epilogue={rng.choice(list(EPILOGUES))} "
            + rng.choice(["", f"layout={layout_name(GROUPS_FIRST, ndim)}"])
        )
        try:
            space = Space(problem, arch=target, pins=pins if unusual else None)
        except ConflictError:
            continue
        yield target, space.sample(1, rng.getrandbits(32))[0]


def mutate(rng: random.Random, instance: Instance) -> Instance:
    def scaled(number: int) -> int:
        return rng.choice([1, 2, 3, 4, number * 2, max(number // 2, 1)])

    parameter = rng.choice(instance.family.parameters)
    old = instance.params[parameter.name]
    new: Value
    if isinstance(old, int):
        new = scaled(old)
    elif parameter.is_order:
        new = tuple(rng.sample(old, len(old)))
    else:
        place = rng.randrange(len(old))
        new = (*old[:place], scaled(old[place]), *old[place + 1 :])
    if rng.random() < 0.03:
        padding = rng.choice(["", "M", "N", "K", "MN", "MK", "NK"])
        return replace(instance, signature=replace(instance.signature, padding=padding))
    return instance.with_params(**{parameter.name: new})


def mutants(rng: random.Random, targets: list[Target]) -> Iterator[Case]:
    """A random walk among legal instances. Every other one then steps over the rarest rule."""
    broken: Counter[str] = Counter()
    for count, (target, instance) in enumerate(proposals(rng, targets, unusual=True)):
        outside = {}
        for _ in range(3000):
            mutant = mutate(rng, mutate(rng, instance) if rng.random() < 0.5 else instance)
            faults = violations(mutant, target)
            if not faults:
                instance = mutant
            elif len(faults) == 1:
                outside[faults[0].rule] = mutant
        if count % 2:
            rule = min(outside, key=broken.__getitem__)
            broken[rule] += 1
            instance = outside[rule]
        yield target, instance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proposals", type=int, default=60)
    parser.add_argument("--mutants", type=int, default=120)
    parser.add_argument("--targets", default=TARGETS)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, targets = random.Random(options.seed), [find_target(t) for t in options.targets.split()]
    drawn = islice(proposals(rng, targets, unusual=False), options.proposals)
    cases = [("proposal", *case) for case in drawn]
    cases += [("mutant", *case) for case in islice(mutants(rng, targets), options.mutants)]

    tally: Counter[tuple[str, bool, str]] = Counter()
    with ExitStack() as stack, ThreadPoolExecutor(load_settings().compilers) as pool:
        benches = {t: stack.enter_context(Bench.open(t, options.backend)) for t in targets}

        def run(case: tuple[str, Target, Instance]) -> Measurement:
            (result,) = prove(benches[case[1]], [case[2]], None, 1)
            return result

        for (kind, target, instance), result in zip(cases, pool.map(run, cases), strict=True):
            faults = [fault.rule for fault in violations(instance, target)]
            tally[kind, not faults, result.outcome] += 1
            print(kind, target.name, *faults or ["accepted"], result.outcome, result.message[:200])
            if result.ok == bool(faults):
                print("  DISAGREES:", instance_line(instance), flush=True)
    for (kind, accepted, outcome), count in sorted(tally.items()):
        print(f"{count:4} {kind}s, {'accepted' if accepted else 'refused'}, {outcome}")
    raise SystemExit(any(accepted and outcome != "ok" for _, accepted, outcome in tally))


if __name__ == "__main__":
    main()
