"""`cktune solve`."""

from collections import Counter
from typing import Annotated, Any

from typer import Argument, Option

from cktune.codegen import instance_line
from cktune.service import queries
from cktune.service.cli import options
from cktune.service.cli.output import print_formatted, print_json, say
from cktune.service.estimates import Fields, estimate_cell, estimate_note
from cktune.service.reports.table import table
from cktune.solver import find_target
from cktune.solver.engine.pins import families_with
from cktune.solver.engine.rule_counts import LEGAL, count_by_rule
from cktune.solver.engine.space import resolve_problem
from cktune.solver.ops import find_families

MOST_INSTANCES = 100_000


def solve(
    arch: options.Arch,
    problem: Annotated[str | None, Argument(help=options.PROBLEM_HELP)] = None,
    op: Annotated[str | None, Option(help="Default: the problem's, or conv-fwd.")] = None,
    family: options.Family = None,
    dtype: Annotated[str | None, Option(help="Default: the problem's, or fp16.")] = None,
    layout: Annotated[str | None, Option(help="A GEMM's. Default: the problem's, or rcr.")] = None,
    epilogue: options.Epilogue = None,
    pins: options.Pins = None,
    space_file: options.SpaceFile = None,
    max_error: options.MaxError = None,
    consumer: options.Consumer = None,
    stock: Annotated[
        bool, Option("--stock", help="Rank only the stock instances that support the problem.")
    ] = False,
    limit: Annotated[
        int | None, Option(min=1, max=MOST_INSTANCES, help="Default: 20, or 1 in a file's format.")
    ] = None,
    sample: Annotated[
        int | None, Option(min=1, max=MOST_INSTANCES, help="Draw this many at random instead.")
    ] = None,
    seed: Annotated[int, Option(help="For --sample.")] = 0,
    db: options.Db = None,
    form: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """List legal instances, best first. Needs no compiler and no GPU."""
    config, form = options.read_space(space_file, pins), None if as_json else form
    if space_file is not None:
        family, target = family or config.family, find_target(arch)
        if problem is None:
            dtype, layout = dtype or config.dtype, layout or config.layout
        shape = resolve_problem(problem, op, family, dtype, layout, epilogue)
        options.warn_of_mismatch(config, shape)
        (own,) = families_with(find_families(shape.op, family), config.pins)
        _say_rule_counts(count_by_rule(own, config.pins, target, shape, is_nominal=problem is None))
    kinds = {"op": op, "family": family, "dtype": dtype, "layout": layout, "epilogue": epilogue}
    space: dict[str, Any] = {"arch": arch, "pins": config.pins, "max_error": max_error, **kinds}
    space |= {"consumer": consumer, "stock": stock}
    found = queries.solve(problem, limit=limit, sample=sample, seed=seed, form=form, **space)
    if as_json:
        for fields in _corrected(found.to_json(), found, db):
            print_json(fields)
        return
    if form:
        print_formatted(form, found.selection)
    else:
        _print_tables(found, _corrected(found.estimates(), found, db))
    if form is None or form.is_list:
        say("Evidence: model. The rules accept these instances, which have not run.")


def _say_rule_counts(counts: Counter[str]) -> None:
    say(f"Of {counts.total():,} combinations, {counts[LEGAL]:,} are legal.")
    for rule, count in counts.most_common():
        if rule != LEGAL:
            say(f"{count:>11,} removed by {rule}")


def _corrected(listed: list[Fields], found: queries.Proposals, db: str | None) -> list[Fields]:
    if not any(each["estimate_us"] for each in listed):
        return listed
    from cktune.service.cli.own_results import own_correction

    return list(map(own_correction(db, found.space.problem, found.space.target).applied, listed))


def _print_tables(found: queries.Proposals, estimates: list[Fields]) -> None:
    instances = found.selection.instances
    first = instances[0]
    for family in dict.fromkeys(instance.family for instance in instances):
        rows = (
            {"cost": f"{fields['cost']:.2f}"}
            | ({"estimate_us": estimate_cell(fields)} if fields["estimate_us"] else {})
            | {name: instance.params[name] for name in family.summary}
            | {"needs": instance.needs}
            for instance, fields in zip(instances, estimates, strict=True)
            if instance.family is family
        )
        print(f"{family.name}: {family.device_op}\n{table(rows)}\n")
    print(f"All {len(first.values)} values of the first:\n{instance_line(first)}")
    say("\nThe cost is an estimate, relative to the best. --format row prints whole instances.")
    if note := estimate_note(estimates):
        say(note)
