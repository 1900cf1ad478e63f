"""`cktune solve`."""

from collections import Counter
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option

from cktune.codegen import instance_json, instance_line
from cktune.service.cli.formats import Format, FormatOption, print_instances
from cktune.service.cli.options import (
    PROBLEM_HELP,
    Arch,
    Epilogue,
    FamilyName,
    Json,
    MaxError,
    Set,
    SpaceFile,
    read_space,
    remark_on,
)
from cktune.service.cli.output import print_json, print_table, say
from cktune.solver import Instance, Space, find_target
from cktune.solver.engine.pins import families_with
from cktune.solver.engine.rule_counts import LEGAL, census
from cktune.solver.engine.space import posed
from cktune.solver.ops import find_families

MOST_INSTANCES = 100_000


def solve(
    arch: Arch,
    problem: Annotated[str | None, Argument(help=PROBLEM_HELP)] = None,
    op: Annotated[str | None, Option(help="Default: the problem's, or conv-fwd.")] = None,
    family: FamilyName = None,
    dtype: Annotated[str | None, Option(help="Default: the problem's, or fp16.")] = None,
    layout: Annotated[str | None, Option(help="A GEMM's. Default: the problem's, or rcr.")] = None,
    epilogue: Epilogue = None,
    pins: Set = None,
    space_file: SpaceFile = None,
    max_error: MaxError = None,
    limit: Annotated[
        int | None, Option(min=1, max=MOST_INSTANCES, help="Default: 20, or 1 in a file's format.")
    ] = None,
    sample: Annotated[
        int | None, Option(min=1, max=MOST_INSTANCES, help="Draw this many at random instead.")
    ] = None,
    seed: Annotated[int, Option(help="For --sample.")] = 0,
    form: FormatOption = Format.TABLE,
    as_json: Json = False,
) -> None:
    """List legal instances, best first. Needs no compiler and no GPU."""
    config = read_space(space_file, pins)
    if space_file is not None:
        family, target = family or "tile", find_target(arch)
        if problem is None:
            dtype, layout = dtype or config.dtype, layout or config.layout
        shape = posed(problem, op, family, dtype, layout, epilogue)
        remark_on(config, shape)
        (own,) = families_with(find_families(shape.op, family), config.pins)
        _say_census(census(own, config.pins, target, shape, is_nominal=problem is None))
    kinds: dict[str, Any] = {
        "op": op,
        "family": family,
        "dtype": dtype,
        "layout": layout,
        "epilogue": epilogue,
    }
    space = Space(problem, arch=arch, pins=config.pins, max_error=max_error, **kinds)
    if sample:
        instances = space.sample(sample, seed)[:limit]
    else:
        default = 20 if as_json or form in (Format.TABLE, Format.ROW) else 1
        instances = list(islice(space.ranked(), limit or default))

    if as_json:
        for instance in instances:
            print_json(instance_json(instance))
    elif form is Format.TABLE:
        _print_table(instances, space)
    else:
        print_instances(form, instances, space.target, space.problem if problem else None)
    if not as_json and form in (Format.TABLE, Format.ROW):
        say("Evidence: model. The rules accept these instances, which have not run.")


def _say_census(counts: Counter[str]) -> None:
    say(f"Of {counts.total():,} combinations, {counts[LEGAL]:,} are legal.")
    for rule, count in counts.most_common():
        if rule != LEGAL:
            say(f"{count:>11,} removed by {rule}")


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
