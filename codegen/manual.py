"""A family's reference page, from its model: `python -m cktune.codegen.manual docs`."""

import sys
from pathlib import Path

from cktune.codegen.writer import render
from cktune.solver import Family
from cktune.solver.families import FAMILIES
from cktune.solver.rules import Kind


def page_name(family: Family) -> str:
    return f"{family.op}-{family.name}.md"


def page(family: Family) -> str:
    first_parts = {rule.name: rule for rule in reversed(family.rules)}
    rules = [rule for rule in family.rules if first_parts[rule.name] is rule]
    return render(
        "family.md.j2",
        family=family,
        introduction=family.introduction.strip(),
        rules={kind.value: [rule for rule in rules if rule.kind is kind] for kind in Kind},
    )


if __name__ == "__main__":
    for each in FAMILIES:
        (Path(sys.argv[1]) / page_name(each)).write_text(page(each), encoding="utf-8")
