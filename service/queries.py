"""The service's questions to the solver, answered as JSON. None needs the store."""

from dataclasses import asdict
from itertools import islice
from typing import Any

from cktune.codegen import Entry, instance_json, read_instances
from cktune.service.schemas import (
    BYTE_ORDER_MARK,
    MOST_PROBLEMS,
    CheckRequest,
    JobRequest,
    SolveRequest,
)
from cktune.solver import (
    InputError,
    Problem,
    Space,
    Target,
    check,
    find_target,
    read_problem,
)
from cktune.solver.hardware.targets import TARGETS
from cktune.solver.model.parameter import show
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops import FAMILIES
from cktune.solver.readers.short import EXAMPLE


def model_json() -> dict[str, Any]:
    """All that a form needs to offer."""
    return {
        "targets": [{"name": each.name, "products": each.products} for each in TARGETS.values()],
        "dtypes": list(DTYPE_BYTES),
        "epilogues": list(EPILOGUES),
        "example": EXAMPLE,
        "families": [
            {
                "name": family.name,
                "op": family.op,
                "device_op": family.device_op,
                "summary": family.summary,
                "parameters": [
                    {
                        "name": p.name,
                        "meaning": p.meaning,
                        "usual": list(map(show, p.usual[:20])),
                        "is_runtime": p.is_runtime,
                    }
                    for p in family.parameters
                ],
            }
            for family in FAMILIES
        ],
    }


def solve_json(body: SolveRequest) -> dict[str, Any]:
    options = body.model_dump(include={"arch", "op", "family", "dtype", "layout", "epilogue"})
    space = Space(body.problem, pins=body.set, max_error=body.max_error, **options)
    if body.sample:
        instances = space.sample(body.sample, body.seed)[: body.limit]
    else:
        instances = list(islice(space.ranked(), body.limit or 20))
    least = min(map(space.cost, instances))
    return {
        "instances": [
            instance_json(each) | {"cost": space.cost(each) / least, "needs": each.needs}
            for each in instances
        ]
    }


def check_json(body: CheckRequest) -> dict[str, Any]:
    target = find_target(body.arch)
    if body.epilogue and body.problem is None:
        raise InputError("an epilogue is part of a problem, so it needs `problem`")
    problem = None if body.problem is None else read_problem(body.problem, epilogue=body.epilogue)
    text = body.instances if isinstance(body.instances, str) else "\n".join(body.instances)
    entries = read_instances(text.removeprefix(BYTE_ORDER_MARK))
    if not 1 <= len(entries) <= MOST_PROBLEMS:
        raise InputError(f"`instances` holds {len(entries)}; it takes 1 to {MOST_PROBLEMS}")
    filled = (entry.filled(target, problem) for entry in entries)
    return {"verdicts": [{"line": e.line} | _verdict(e, target, problem) for e in filled]}


def _verdict(entry: Entry, target: Target, problem: Problem | None) -> dict[str, Any]:
    if entry.instance is None:
        refusal = {"rule": "unreadable", "message": entry.error}
        return {"valid": False, "violations": [refusal], "nearest": None, "error": entry.error}
    verdict, old = check(entry.instance, arch=target, problem=problem), entry.instance.params
    new = verdict.nearest.params if verdict.nearest else {}
    return ({"note": entry.note} if entry.note else {}) | {
        "valid": verdict.valid,
        "violations": [asdict(violation) for violation in verdict.violations],
        "nearest": verdict.nearest and instance_json(verdict.nearest),
        "changed": [name for name, value in new.items() if value != old.get(name)],
    }


def vet(body: JobRequest) -> None:
    """Raises what the job would raise at its start."""
    body.to_request().check(find_target(body.arch))
