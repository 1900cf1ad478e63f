"""`cktune check`."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from cktune import solver
from cktune.codegen import Entry, instance_json, instance_line, read_instances
from cktune.codegen.parse.source import LONGEST_TEXT
from cktune.service.cli.options import (
    PROBLEM_HELP,
    Arch,
    BackendChoice,
    BackendOption,
    Epilogue,
    Flags,
    Json,
)
from cktune.service.cli.output import print_json, say
from cktune.solver import InputError, Instance, Problem, Target, Verdict
from cktune.solver.engine.checking import violations
from cktune.solver.model.parameter import show

if TYPE_CHECKING:
    from cktune.hip.results import Measurement


def check(
    file: Annotated[
        str,
        Argument(help="Instance lines or C++ source; - for standard input.", show_default=False),
    ],
    arch: Arch,
    problem: Annotated[str | None, Option(help=PROBLEM_HELP)] = None,
    epilogue: Epilogue = None,
    run: Annotated[bool, Option("--run", help="Also build and verify each legal one.")] = False,
    backend: BackendOption = BackendChoice.AUTO,
    flags: Flags = None,
    as_json: Json = False,
) -> None:
    """Judge instances: the rules that each breaks, and the nearest legal one."""
    target = solver.find_target(arch)
    if epilogue and problem is None:
        raise InputError("--epilogue is part of a problem, so it needs --problem")
    shape = None if problem is None else solver.read_problem(problem, epilogue=epilogue)
    entries = [entry.filled(target, shape) for entry in read_instances(_read(file))]
    if not entries:
        raise InputError(f"there is no instance in {'the input' if file == '-' else file}")
    runs: dict[Instance, tuple[str, Measurement]] = {}
    if run:
        legal = [
            e.instance for e in entries if e.instance and not violations(e.instance, target, shape)
        ]
        runs = dict(_run(list(dict.fromkeys(legal)), target, shape, backend, flags or []))

    all_good = True
    for entry in entries:
        instance = entry.instance
        verdict = solver.check(instance, arch=target, problem=shape) if instance else None
        report = _report(entry, verdict)
        if run:
            report |= _run_report(runs.get(instance) if instance else None)
        all_good &= report["valid"] and report.get("verified", True)
        if as_json:
            print_json(report)
        else:
            print("\n".join(_describe(entry, verdict, report)), flush=True)
    if not all_good:
        raise Exit(1)


def _read(file: str) -> str:
    source = sys.stdin.fileno() if file == "-" else Path(file)
    try:
        with open(source, encoding="utf-8-sig", closefd=file != "-") as stream:
            return stream.read(LONGEST_TEXT + 1)
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def _run(
    instances: list[Instance],
    target: Target,
    problem: Problem | None,
    backend: BackendChoice,
    flags: list[str],
) -> Iterator[tuple[Instance, tuple[str, "Measurement"]]]:
    from cktune.hip.executor import LocalExecutor
    from cktune.hip.settings import load_settings
    from cktune.service.tuning.verify import prove

    if not instances:
        return
    settings = load_settings()
    ops = {instance.family.op for instance in instances}
    with LocalExecutor.open(
        target, backend.named, ops=ops, flags=flags, settings=settings
    ) as executor:
        name = executor.device.backend
        say(f"Building {len(instances)} for {target.name}, to verify on the {name} back end.")
        for done, result in enumerate(prove(executor, instances, problem, settings.compilers), 1):
            say(f"{done}/{len(instances)} {result.outcome}")
            yield result.instance, (name, result)


def _report(entry: Entry, verdict: Verdict | None) -> dict[str, Any]:
    report: dict[str, Any] = {"line": entry.line, "valid": bool(verdict and verdict.valid)}
    if entry.note:
        report["note"] = entry.note
    if verdict is None:
        refusal = {"rule": "unreadable", "message": entry.error}
        return report | {"violations": [refusal], "nearest": None, "error": entry.error}
    return report | {
        "violations": [asdict(violation) for violation in verdict.violations],
        "nearest": verdict.nearest and instance_json(verdict.nearest),
    }


def _run_report(run: tuple[str, "Measurement"] | None) -> dict[str, Any]:
    if run is None:
        return {"verified": False}
    backend, result = run
    return {
        "verified": result.ok,
        "backend": backend,
        "outcome": result.outcome,
        "message": result.message,
        "resources": result.resources and asdict(result.resources),
    }


def _describe(entry: Entry, verdict: Verdict | None, report: dict[str, Any]) -> Iterator[str]:
    if verdict is None or entry.instance is None:
        yield f"line {entry.line}: refused: {entry.error}"
    elif not verdict.valid:
        yield f"line {entry.line}: illegal"
        for violation in verdict.violations:
            yield f"  {violation.rule}: {violation.message}"
        if nearest := verdict.nearest:
            old = entry.instance.params
            changes = [f"{n}={show(v)}" for n, v in nearest.params.items() if v != old[n]]
            if nearest.signature != entry.instance.signature:
                changes.insert(0, "the problem's types and specialisation")
            yield f"  nearest legal, with {', '.join(changes)}:"
            yield f"  {instance_line(nearest)}"
    elif "backend" not in report:
        yield f"line {entry.line}: legal"
    elif report["verified"]:
        used = report["resources"]
        yield (
            f"line {entry.line}: legal, verified on {report['backend']} ({used['vgprs']} VGPRs, "
            f"{used['vgpr_spills']} spilled, {used['lds_bytes']} bytes of LDS)"
        )
    else:
        outcome = f"{report['outcome']} on {report['backend']}"
        yield f"line {entry.line}: legal by the rules, but {outcome}: {report['message']}"
    if entry.note:
        yield f"  note: {entry.note}"
