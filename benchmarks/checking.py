"""How much of CK's own source `check` gives a verdict on, and how fast it repairs.

    python benchmarks/checking.py sources CK_FOLDER
    python benchmarks/checking.py repairs [--count 1000]

`sources` finds each use of a modelled device op in example/, client_example/ and library/ by a
plain search, and then checks every file that has or includes one. A use has a verdict if one of
those files gives it one. It is illegal if none of five targets accepts it.
`repairs` takes proposals of every family, changes one or two values at random, and checks
those that have become illegal.
"""

import argparse
import random
import re
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

from cktune.codegen import Entry, instance_line, read_instances
from cktune.service import queries
from cktune.solver import InputError, NotFoundError, Space, find_target
from cktune.solver.engine.checking import violations
from cktune.solver.ops import BY_DEVICE_OP, FAMILIES

FOLDERS = ("example", "client_example", "library")
TARGETS = [find_target(x) for x in ("gfx942", "gfx950", "gfx1201", "gfx1100", "gfx1030")]
USE = re.compile(rf"\b(?:{'|'.join(BY_DEVICE_OP)})\s*<")
NOT_CODE = re.compile(r"//[^\n]*|/\*.*?\*/|#\s*if\s+0\b.*?#\s*(?:endif|else)", re.DOTALL)
# The refusals of a type, or of a mix of types, that the model does not have.
OTHER_TYPE = re.compile(r"(unknown )?\w*(DataType|ComputeType\w?) (is (?!')|')")


def lines_with_uses(text: str) -> list[int]:
    code = NOT_CODE.sub(lambda match: "\n" * match[0].count("\n"), text)
    return [code.count("\n", 0, match.start()) + 1 for match in USE.finditer(code)]


def outcome(entry: Entry) -> str:
    if entry.instance is None:
        return "of other types" if OTHER_TYPE.match(entry.error) else "unread"
    result = "illegal"
    for target in TARGETS:
        if not (judged := entry.filled(target, None)).instance:
            result = "of other types"
        elif all(x.rule in judged.waived for x in violations(judged.instance, target)):
            return "legal"
    return result


def sources(ck: Path) -> None:
    total: Counter[str] = Counter()
    for folder in FOLDERS:
        files = (
            x for x in (ck / folder).resolve().rglob("*") if x.suffix in (".cpp", ".hpp", ".inc")
        )
        texts = {file: file.read_text("utf-8") for file in files}
        uses = {(file, line) for file, text in texts.items() for line in lines_with_uses(text)}
        holders = {file.name for file, _ in uses}
        found: dict[tuple[Path, int], dict[str, str]] = {use: {} for use in sorted(uses)}
        for file, text in texts.items():
            included = re.findall(r'#include "(?!ck/)[^"]*?([^"/]+)"', text)
            if holders.intersection((file.name, *included)):
                for entry in read_instances(text, path=file):
                    place = Path(entry.file).resolve() if entry.file else file, entry.line
                    found.get(place, {})[outcome(entry)] = entry.error
        counts: Counter[str] = Counter()
        for (file, line), outcomes in found.items():
            order = ("illegal", "legal", "of other types")
            counts[first := next((x for x in order if x in outcomes), "unread")] += 1
            if first in ("illegal", "unread"):
                print(f"  {first}: {file.name}:{line} {outcomes.get(first, 'not found')}")
        print(f"{folder}: {dict(counts)}")
        total += counts
    judged, every = total["legal"] + total["illegal"], total.total()
    print(f"a verdict on {judged} of {every} ({judged / every:.1%}); ", end="")
    print(f"without other types, {judged / (every - total['of other types']):.1%}")


def illegal_lines(count: int) -> dict[str, list[str]]:
    rng, pools = random.Random(1), []
    for family in FAMILIES:
        arch = {"dl": "gfx1030", "wmma": "gfx1201"}.get(family.name.split("-")[0], "gfx942")
        try:
            space = Space(arch=arch, op=family.op, family=family.name)
        except (InputError, NotFoundError):  # it serves no plain fp16 problem
            continue
        pools.append((space.target, space.sample(20, 1)))
    lines: dict[str, list[str]] = {target.name: [] for target, _ in pools}
    for (target, legal), _ in zip(cycle(pools), range(count)):
        instance = rng.choice(legal)
        while not violations(instance, target):
            changed = rng.sample(instance.family.parameters, rng.randint(1, 2))
            instance = rng.choice(legal).with_params(
                **{x.name: rng.choice(x.usual) for x in changed}
            )
        lines[target.name].append(instance_line(instance))
    return lines


def repairs(count: int) -> None:
    lines, started = illegal_lines(count), time.process_time()
    verdicts = [
        each.to_json()
        for arch, listed in lines.items()
        for each in queries.check("\n".join(listed), arch=arch, problem=None, epilogue=None)
    ]
    sizes = [len(each["changes"]) for each in verdicts if each["repaired"]]
    print(
        f"{len(verdicts)} illegal instances in {time.process_time() - started:.1f} CPU seconds; ",
        end="",
    )
    print(f"{len(sizes)} repaired, with {sum(sizes) / len(sizes):.2f} changes on average")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("sources").add_argument("ck", type=Path)
    commands.add_parser("repairs").add_argument("--count", type=int, default=1000)
    arguments = parser.parse_args()
    sources(arguments.ck) if arguments.command == "sources" else repairs(arguments.count)


if __name__ == "__main__":
    main()
