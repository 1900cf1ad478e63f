"""`cktune solve`."""

from itertools import islice
from typing import Annotated

from typer import Argument, Option

from cktune.codegen import header, instance_json, instance_line
from cktune.service.cli.options import (
    PROBLEM_HELP,
    Arch,
    Epilogue,
    FamilyName,
    Format,
    FormatOption,
    Json,
    Set,
)
from cktune.service.cli.output import print_json, print_table, say
from cktune.solver import Instance, Space
from cktune.solver.pins import split_pins

MOST_INSTANCES = 100_000


def solve(
    arch: Arch,
    problem: Annotated[str | None, Argument(help=PROBLEM_HELP)] = None,
    op: Annotated[str | None, Option(help="Default: the problem's, or conv-fwd.")] = None,
    family: FamilyName = None,
    dtype: Annotated[str | None, Option(help="Default: the problem's, or fp16.")] = None,
    epilogue: Epilogue = None,
    pins: Set = None,
    limit: Annotated[
        int | None, Option(min=1, max=MOST_INSTANCES, help="Default: 20, or 1 in a header.")
    ] = None,
    sample: Annotated[
        int | None, Option(min=1, max=MOST_INSTANCES, help="Draw this many at random instead.")
    ] = None,
    seed: Annotated[int, Option(help="For --sample.")] = 0,
    form: FormatOption = Format.TABLE,
    as_json: Json = False,
) -> None:
    """List legal instances, best first. Needs no compiler and no GPU."""
    space = Space(
        problem,
        arch=arch,
        op=op,
        family=family,
        dtype=dtype,
        epilogue=epilogue,
        pins=split_pins(pins or []),
    )
    if sample:
        instances = space.sample(sample, seed)[:limit]
    else:
        default = 1 if form is Format.HEADER and not as_json else 20
        instances = list(islice(space.ranked(), limit or default))

    if as_json:
        for instance in instances:
            print_json(instance_json(instance))
    elif form is Format.ROW:
        print("\n".join(map(instance_line, instances)))
    elif form is Format.HEADER:
        print(header(instances, space.target, problem=space.problem if problem else None), end="")
    else:
        _print_table(instances, space)


def _print_table(instances: list[Instance], space: Space) -> None:
    least = min(map(space.cost, instances))
    for family in dict.fromkeys(instance.family for instance in instances):
        print(f"{family.name}: {family.device_op}")
        print_table(
            ["cost", *family.summary, "needs"],
            (
                [
                    f"{space.cost(instance) / least:.2f}",
                    *(instance.params[name] for name in family.summary),
                    instance.needs,
                ]
                for instance in instances
                if instance.family is family
            ),
        )
        print()
    first = instances[0]
    print(f"All {len(first.values)} values of the first:\n{instance_line(first)}")
    say(
        "\nThe cost is an estimate, relative to the best. --format row prints every instance whole."
    )
