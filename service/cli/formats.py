"""`--format`: instances as text for other programs."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

from typer import Option

from cktune.codegen import builder_header, header, instance_line, tile_config
from cktune.service.cli.output import say
from cktune.solver import InputError, Instance, Problem, Target


class Format(StrEnum):
    TABLE = "table"
    ROW = "row"
    HEADER = "header"
    BUILDER = "builder"
    CONFIG = "config"


FormatOption = Annotated[
    Format,
    Option("--format", help="`row` prints instance lines, and `config` is Tile Engine's."),
]


def print_instances(
    form: Format,
    instances: Sequence[Instance],
    target: Target,
    problem: Problem | None,
    basis: str = "",
    flags: Sequence[str] | None = None,
) -> None:
    """`basis` is what the instances rest on, where that is more than the model."""
    evidence = basis or "model"
    if form is Format.HEADER:
        print(header(instances, target, problem=problem, evidence=evidence, flags=flags), end="")
    elif form is Format.BUILDER:
        print(builder_header(instances, target, evidence=evidence, flags=flags), end="")
    elif form is Format.CONFIG:
        if instances[1:]:
            raise InputError("a config holds one instance; give --limit 1")
        print(tile_config(instances[0], evidence), end="")
        if instances[0].split > 1:
            say(f"A config has no split-K. Run it with -split_k={instances[0].split}.")
    else:
        print("\n".join(instance_line(instance, basis) for instance in instances))
