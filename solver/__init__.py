"""The constraint model: legal instances of CK's device ops, with no compiler and no GPU."""

from cktune.solver.conflicts import ConflictError
from cktune.solver.errors import CktuneError, InputError, NotFoundError
from cktune.solver.family import Family, Instance
from cktune.solver.problem import Conv, Gemm, Problem
from cktune.solver.readers import read_problem
from cktune.solver.rules import Violation
from cktune.solver.signature import Signature
from cktune.solver.space import Space, solve
from cktune.solver.targets import Target, find_target
from cktune.solver.verdict import Verdict, check

__all__ = [
    "CktuneError",
    "ConflictError",
    "Conv",
    "Family",
    "Gemm",
    "InputError",
    "Instance",
    "NotFoundError",
    "Problem",
    "Signature",
    "Space",
    "Target",
    "Verdict",
    "Violation",
    "check",
    "find_target",
    "read_problem",
    "solve",
]
