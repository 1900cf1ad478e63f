"""Whether the store can stand behind a result, on its way in and on its way out."""

from cktune.hip.results import Backend, Environment, Measurement
from cktune.solver import Problem, find_target
from cktune.solver.engine.checking import is_legal, violations


def impossibility(result: Measurement, problem: Problem, environment: Environment) -> str:
    """Why no release of cktune could have stored the result; empty if one could."""
    backend, op = Backend(environment.backend), result.instance.family.op
    if op != problem.op:
        return f"the instance is for {op}, and the problem is {problem.op}"
    if result.ok and backend is Backend.ROCM and not result.time_ms:
        return "a result of rocm has no samples"
    if result.samples_ms and not backend.is_gpu:
        return f"a result of {backend} has samples, and that back end takes no times"
    return ""


def objection(result: Measurement, problem: Problem, environment: Environment) -> str:
    """Why a pass must not be served; empty if it may. Today's rules may forbid an instance that
    once passed, since one run does not show every error."""
    if cause := impossibility(result, problem, environment):
        return cause
    target = find_target(environment.arch)
    if not result.ok or is_legal(result.instance, target, problem):
        return ""
    first, *_ = violations(result.instance, target, problem)
    return f"the instance breaks the rule {first.rule}: {first.message}"
