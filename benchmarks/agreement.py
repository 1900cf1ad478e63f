"""Does the model agree with CK? Reads CK's library, builds and runs instances, and compares.

    python benchmarks/agreement.py

For each device op it checks that every instance in CK's library is accepted and can be reached
with pins; that instances drawn from `solve` are right; and that mutants are right exactly where
`check` accepts them. It fails if a shipped instance is missed, if an accepted one is not right, or
if under 95% of the right mutants are accepted.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from itertools import chain, islice, zip_longest
from pathlib import Path

import library
from cases import Case, is_modest, mutants, proposals
from record import Record

from cktune.codegen import instance_line
from cktune.hip.builds.builder import LARGEST_BATCH
from cktune.hip.executor import LocalExecutor
from cktune.hip.results import Measurement
from cktune.hip.settings import load_settings
from cktune.service.tuning.verify import prove
from cktune.solver import Family, Instance, Target, find_target
from cktune.solver.engine.checking import violations
from cktune.solver.engine.small_shapes import probes
from cktune.solver.ops import FAMILIES

TARGETS = "gfx942 gfx950 gfx90a gfx908 gfx906 gfx1100 gfx1151 gfx1201 gfx1030"
COLUMNS = (
    *("shipped", "accepted", "reached", "proposals", "right"),
    *("mutants accepted", "of those right", "mutants refused", "of those right too"),
)
Batch = tuple[str, Target, list[Instance]]


def batches(kind: str, cases: list[Case]) -> Iterator[Batch]:
    """Accepted instances share runs of the compiler. The others would only make them fail."""
    accepted = defaultdict(list)
    for target, instance in cases:
        if violations(instance, target):
            yield kind, target, [instance]
        else:
            accepted[target].append(instance)
    for target, instances in accepted.items():
        for start in range(0, len(instances), LARGEST_BATCH):
            yield kind, target, instances[start : start + LARGEST_BATCH]


def draw(
    family: Family, targets: list[Target], options: argparse.Namespace
) -> dict[str, list[Case]]:
    cases = proposals(options.seed, family, targets, options.small, options.mixed)
    outputs = 16 if family.name == "dl" else 96  # of a thread
    kept = (case for case in cases if not options.small or is_modest(case[1], outputs))
    drawn = islice(kept, options.proposals)
    # A mutant that no problem fits can be neither right nor wrong.
    changed = mutants(options.seed, family, targets, options.mixed)
    runnable = (case for case in changed if probes(*case[::-1]))
    if options.accepted:
        runnable = (case for case in runnable if not violations(*case[::-1]))
    return {"proposal": list(drawn), "mutant": list(islice(runnable, options.mutants))}


def count(counts: Counter[str], kind: str, target: Target, result: Measurement) -> None:
    instance = result.instance
    faults = [fault.rule for fault in violations(instance, target)]
    total, right = COLUMNS[3:5] if kind == "proposal" else COLUMNS[7:] if faults else COLUMNS[5:7]
    counts.update([total, *[right] * result.ok])
    verdict = " ".join(faults) or "accepted"
    print(kind, instance.family.op, instance.family.name, target.name, verdict, end=": ")
    print(result.outcome, result.message[:250], flush=True)
    if result.ok == bool(faults):
        print("  DISAGREES:", target.name, "|", instance_line(instance), flush=True)


def report(tally: dict[Family, Counter[str]]) -> bool:
    everything = sum(tally.values(), Counter())
    print("\n| device op |", " | ".join(COLUMNS), "|\n|---" + "|---" * len(COLUMNS) + "|")
    for name, counts in [*((f"{f.op} {f.name}", c) for f, c in tally.items()), ("all", everything)]:
        print(f"| {name} |", " | ".join(str(counts[column]) for column in COLUMNS), "|")
    shipped, _, reached, drawn, right, accepted, sound, _, missed = (everything[c] for c in COLUMNS)
    print(f"{everything['of other types']} more rows of CK's library are of other types.")
    return (shipped, drawn, accepted) == (reached, right, sound) and missed * 19 <= sound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proposals", type=int, default=25, help="for each device op")
    parser.add_argument("--mutants", type=int, default=16, help="for each device op")
    parser.add_argument("--accepted", action="store_true", help="only mutants that are accepted")
    parser.add_argument("--targets", default=TARGETS)
    parser.add_argument("--only", nargs="*", help="families, as in gemm:xdl-v3")
    parser.add_argument("--small", action="store_true", help="propose small tiles, for an emulator")
    parser.add_argument("--mixed", action="store_true", help="draw fp8, bf8 and mixed types only")
    parser.add_argument("--draft", action="store_true", help="without the inlining options")
    parser.add_argument("--no-library", action="store_true")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--record", type=Path, help="keep results here, and skip those it has")
    parser.add_argument("--leave", nargs="*", default=[], help="targets not to run on this machine")
    options = parser.parse_args()
    targets = [find_target(name) for name in options.targets.split()]
    families = [f for f in FAMILIES if not options.only or f"{f.op}:{f.name}" in options.only]
    tally: dict[Family, Counter[str]] = {family: Counter() for family in families}
    record, backends = Record(options.record), Counter[str]()

    def new_batches(family: Family) -> Iterator[Batch]:
        for kind, cases in draw(family, targets, options).items():
            new = []
            for target, instance in cases:
                if found := record.find(target, instance):
                    backends[found[0]] += 1
                    count(tally[family], kind, target, found[1])
                elif target.name not in options.leave:
                    new.append((target, instance))
            yield from batches(kind, new)

    with ExitStack() as stack, ThreadPoolExecutor(load_settings().compilers) as pool:
        here = [target for target in targets if target.name not in options.leave]
        executors = {
            (target, op): stack.enter_context(LocalExecutor.open(target, options.backend, ops=[op]))
            for target in here
            for op in {family.op for family in families}
        }
        first = next(iter(executors.values()))

        def run(
            kind: str, target: Target, instances: list[Instance]
        ) -> list[tuple[str, Target, Measurement]]:
            results = list(
                prove(
                    executors[target, instances[0].family.op],
                    instances,
                    None,
                    1,
                    draft=options.draft,
                )
            )
            for result in results:
                record.add(target, first.device.backend, result)
            return [(kind, target, result) for result in results]

        in_turn = chain.from_iterable(zip_longest(*map(new_batches, families)))
        running = [pool.submit(run, *batch) for batch in in_turn if batch]
        for family in [] if options.no_library else families:
            tally[family] += library.tally(first.toolchain.ck, family, targets)
        for done in as_completed(running):
            for kind, target, result in done.result():
                backends[first.device.backend] += 1
                count(tally[result.instance.family], kind, target, result)
    print("Runs on each back end:", dict(backends))
    raise SystemExit(not report(tally))


if __name__ == "__main__":
    main()
