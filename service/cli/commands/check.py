"""`cktune check`."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cktune.codegen.parse.entry import LONGEST_TEXT
from cktune.service import queries
from cktune.service.cli import options
from cktune.service.cli.output import print_json, say
from cktune.solver import Instance, Problem

Case = tuple[Instance, Problem | None]
Run = dict[str, Any]  # the keys that `--run` adds to a verdict
_RESOURCES = "{vgprs} VGPRs, {vgpr_spills} spilled, {lds_bytes} bytes of LDS"


def check(
    file: Annotated[
        str, Argument(help="Instance lines, C++ source or kernel names; - for standard input.")
    ],
    arch: options.Arch,
    problem: Annotated[str | None, Option(help=options.PROBLEM_HELP)] = None,
    epilogue: options.Epilogue = None,
    run: Annotated[bool, Option("--run", help="Also build and verify the legal ones.")] = False,
    backend: options.Backend = None,
    flags: options.Flags = None,
    as_json: options.Json = False,
) -> None:
    """Judge instances: the rules that each breaks, and the nearest legal instance."""
    text = options.read_text(file, LONGEST_TEXT)
    path = None if file == "-" else Path(file)
    checks = queries.check(
        text, arch=arch, problem=problem, epilogue=epilogue, path=path, stock=queries.stock_rows
    )
    runs = dict(_run(checks, backend, flags or [])) if run else {}
    all_good = True
    for each in checks:
        results = [runs.get(case, {"verified": False}) for case in _cases(each)] if run else [{}]
        ran = min(results or [{"verified": False}], key=lambda x: bool(x.get("verified")))
        all_good &= each.valid and ran.get("verified", True)
        if as_json:
            print_json(each.to_json() | ran)
        else:
            print("\n".join(_describe(each, ran)), flush=True)
    raise Exit(0 if all_good else 1)


def _cases(check: queries.Check) -> list[Case]:
    """What `--run` runs for a legal row: the instance of each of the row's uses."""
    uses = (check.entry, *check.entry.further) if check.valid else ()
    return [(x.instance, x.own_problem(check.given_problem)) for x in uses if x.instance]


def _run(
    checks: list[queries.Check], backend: str | None, flags: list[str]
) -> Iterator[tuple[Case, Run]]:
    from cktune.hip.executor import LocalExecutor
    from cktune.hip.settings import load_settings
    from cktune.service.tuning.verify import prove

    legal = list(dict.fromkeys(case for each in checks for case in _cases(each)))
    if not legal:
        return
    target, settings = checks[0].target, load_settings()
    ops = {instance.family.op for instance, _ in legal}
    with LocalExecutor.open(target, backend, ops=ops, flags=flags, settings=settings) as executor:
        name, done = executor.device.backend, count(1)
        say(f"Building {len(legal)} for {target.name}, to verify on the {name} back end.")
        for problem in dict.fromkeys(problem for _, problem in legal):
            instances = [instance for instance, its in legal if its == problem]
            for result in prove(executor, instances, problem, settings.compilers):
                say(f"{next(done)}/{len(legal)} {result.outcome}")
                run = {"verified": result.ok, "backend": name, "outcome": result.outcome}
                used = result.resources and asdict(result.resources)
                yield (
                    (result.instance, problem),
                    run | {"message": result.message, "resources": used},
                )


def _describe(check: queries.Check, run: Run) -> Iterator[str]:
    entry, verdict = check.entry, check.verdict
    where = f"{entry.file}, line {entry.line}" if entry.file else f"line {entry.line}"
    if verdict is None:
        yield f"{where}: refused: {entry.error}"
    elif not verdict.valid:
        yield f"{where}: illegal"
        yield from (f"  {each.rule}: {each.message}" for each in verdict.violations)
        if repaired := check.repaired:
            yield "  nearest legal, with"
            yield from (f"    {each.name}: {each.old} → {each.new}" for each in check.changes)
            yield f"  {repaired}"
    elif not run:
        yield f"{where}: legal"
    elif run["verified"]:
        used = _RESOURCES.format(**run["resources"])
        yield f"{where}: legal, verified on {run['backend']} ({used})"
    else:
        failure = f"{run['outcome']} on {run['backend']}: {run['message']}"
        yield f"{where}: legal by the rules, but {failure}"
    if check.note:
        yield f"  note: {check.note}"
