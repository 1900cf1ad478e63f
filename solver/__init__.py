"""The constraint model: legal instances of CK's device ops, with no compiler and no GPU."""

from cktune.solver.engine.checking import Verdict, check
from cktune.solver.engine.conflicts import ConflictError
from cktune.solver.engine.space import Space, solve
from cktune.solver.errors import CktuneError, InputError, NotFoundError
from cktune.solver.hardware.targets import Target, find_target
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Violation
from cktune.solver.model.signature import Signature
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.readers import read_problem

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
