"""What the fused GEMMs compute."""

from collections.abc import Mapping

import numpy as np

from cktune.solver.ops.gemm_gemm.problem import GemmGemm
from cktune.solver.ops.reference import CHUNK, Array


def compute(problem: GemmGemm, inputs: Mapping[str, Array], out: Array) -> None:
    """The first result is an input of a matrix instruction, and so is rounded to fp16."""
    rows = max(CHUNK // max(problem.N, problem.K, problem.O), 1)
    matrices = max(rows // max(problem.M, problem.N), 1)
    for start in range(0, problem.batch, matrices):
        batch = slice(start, start + matrices)
        b0, b1 = (inputs[name][batch].astype(np.float64) for name in ("b0", "b1"))
        for m in range(0, problem.M, rows):
            where = np.s_[batch, m : m + rows]
            first = np.maximum(inputs["a0"][where] @ b0 + inputs["d0"][where], 0)
            out[where] = first.astype(np.float16) @ b1 + inputs["d1"][where]
