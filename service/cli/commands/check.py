"""`cktune check`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cktune.codegen import instance_line
from cktune.codegen.parse.source import LONGEST_TEXT
from cktune.service import queries
from cktune.service.cli import options
from cktune.service.cli.output import print_json, say
from cktune.solver import Instance
from cktune.solver.model.parameter import show

Run = dict[str, Any]  # the keys that `--run` adds to a verdict
_RESOURCES = "{vgprs} VGPRs, {vgpr_spills} spilled, {lds_bytes} bytes of LDS"


def check(
    file: Annotated[str, Argument(help="Instance lines or C++ source; - for standard input.")],
    arch: options.Arch,
    problem: Annotated[str | None, Option(help=options.PROBLEM_HELP)] = None,
    epilogue: options.Epilogue = None,
    run: Annotated[bool, Option("--run", help="Also build and verify the legal ones.")] = False,
    backend: options.Backend = None,
    flags: options.Flags = None,
    as_json: options.Json = False,
) -> None:
    """Judge instances: the rules that each breaks, and the nearest legal instance."""
    text = options.read_text(file, LONGEST_TEXT, errors="strict")
    checks = queries.check(text, arch=arch, problem=problem, epilogue=epilogue)
    runs = dict(_run(checks, backend, flags or [])) if run else {}
    all_good = True
    for each in checks:
        ran = runs.get(each.entry.instance, {"verified": False}) if run else {}
        all_good &= each.valid and ran.get("verified", True)
        if as_json:
            print_json(each.to_json() | ran)
        else:
            print("\n".join(_describe(each, ran)), flush=True)
    raise Exit(0 if all_good else 1)


def _run(
    checks: list[queries.Check], backend: str | None, flags: list[str]
) -> Iterator[tuple[Instance | None, Run]]:
    from cktune.hip.executor import LocalExecutor
    from cktune.hip.settings import load_settings
    from cktune.service.tuning.verify import prove

    legal = list(dict.fromkeys(x.entry.instance for x in checks if x.entry.instance and x.valid))
    if not legal:
        return
    target, problem, settings = checks[0].target, checks[0].problem, load_settings()
    ops = {instance.family.op for instance in legal}
    with LocalExecutor.open(target, backend, ops=ops, flags=flags, settings=settings) as executor:
        name = executor.device.backend
        say(f"Building {len(legal)} for {target.name}, to verify on the {name} back end.")
        for done, result in enumerate(prove(executor, legal, problem, settings.compilers), 1):
            say(f"{done}/{len(legal)} {result.outcome}")
            run = {"verified": result.ok, "backend": name, "outcome": result.outcome}
            used = result.resources and asdict(result.resources)
            yield result.instance, run | {"message": result.message, "resources": used}


def _describe(check: queries.Check, run: Run) -> Iterator[str]:
    entry, verdict = check.entry, check.verdict
    if verdict is None or entry.instance is None:
        yield f"line {entry.line}: refused: {entry.error}"
    elif not verdict.valid:
        yield f"line {entry.line}: illegal"
        yield from (f"  {each.rule}: {each.message}" for each in verdict.violations)
        if nearest := verdict.nearest:
            changes = [f"{name}={show(nearest.params[name])}" for name in check.changed]
            if nearest.signature != entry.instance.signature:
                changes.insert(0, "the problem's types and specialisation")
            yield f"  nearest legal, with {', '.join(changes)}:\n  {instance_line(nearest)}"
    elif not run:
        yield f"line {entry.line}: legal"
    elif run["verified"]:
        used = _RESOURCES.format(**run["resources"])
        yield f"line {entry.line}: legal, verified on {run['backend']} ({used})"
    else:
        failure = f"{run['outcome']} on {run['backend']}: {run['message']}"
        yield f"line {entry.line}: legal by the rules, but {failure}"
    if entry.note:
        yield f"  note: {entry.note}"
