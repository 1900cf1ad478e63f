"""What a GEMM computes."""

from collections.abc import Mapping

import numpy as np

from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.ops.reference import CHUNK, Array, finish


def compute(problem: Gemm, inputs: Mapping[str, Array], out: Array) -> None:
    a, b, extra = inputs["a"], inputs["b"], np.broadcast_to(inputs.get("d", 0), out.shape)
    columns = max(CHUNK * 8 // (problem.batch * problem.K), 1)
    rows = max(CHUNK // (problem.batch * max(problem.K, min(columns, problem.N))), 1)
    for n in range(0, problem.N, columns):
        right = b[..., n : n + columns].astype(np.float64)
        for m in range(0, problem.M, rows):
            where = np.s_[:, m : m + rows, n : n + columns]
            total = a[:, m : m + rows].astype(np.float64) @ right
            out[where] = finish(problem, total, extra[where])
