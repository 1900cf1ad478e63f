"""Every instance in CK's own library, against `check` and `solve`. For `agreement.py`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cktune.codegen import Entry, instance_line, read_instances
from cktune.solver import Family, Instance, Target, read_problem, solve
from cktune.solver.engine.checking import violations
from cktune.solver.engine.small_shapes import probes

# One table of batched GEMMs leaves its type open. CK's explicit backward weight uses it like this.
_EXPLICIT = read_problem("gemm bf16 M=256 N=256 K=256 layout=crr batch=2")


def _entries(ck: Path, family: Family) -> Iterator[tuple[Path, Entry]]:
    named = re.compile(rf"\b{family.device_op}\s*<")
    for file in sorted((ck / "library").rglob("*.[ch]pp")):
        text = file.read_text(encoding="utf-8")
        lines = text.split("\n")
        if named.search(text):
            entries = read_instances(text)
            if any("has no value here" in entry.error for entry in entries):
                entries = read_instances(text, problem=_EXPLICIT)
            yield from ((file, e) for e in entries if named.search(lines[e.line - 1]))


def _is_reached(instance: Instance, target: Target) -> bool:
    """By `solve` with every parameter pinned, on a problem that the instance supports. One that
    supports none is asked for without a problem."""
    problem = next(iter(probes(instance, target)), None)
    family, dtype = instance.family, instance.signature.dtype
    found = solve(
        problem, arch=target, op=family.op, family=family.name, dtype=dtype, pins=instance.params
    )
    return [replace(each, signature=instance.signature) for each in found] == [instance]


def tally(ck: Path, family: Family, targets: list[Target]) -> Counter[str]:
    """A row counts as accepted on a target that it is legal for. Those of TF32 or packed int4,
    or with several A or B tensors, are left out."""
    counts: Counter[str] = Counter()
    for file, entry in _entries(ck, family):
        if re.search(r"pk_i4_t|tf32_t|'Tuple<", entry.error) or "_i4_" in file.name:
            counts["of other types"] += 1
            continue
        legal = ((i, t) for i in entry.instances for t in targets if not violations(i, t))
        found = next(legal, None)
        counts["shipped"] += 1
        counts["accepted"] += found is not None
        counts["reached"] += (is_reached := found is not None and _is_reached(*found))
        if not is_reached:
            text = entry.error or (entry.instance and instance_line(entry.instance))
            print(f"  MISSED {file.name}:{entry.line}: {text}", flush=True)
    return counts
