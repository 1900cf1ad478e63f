"""What a GEMM computes."""

from collections.abc import Mapping

import numpy as np

from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.ops.gemm.signature import SCALE_BLOCK
from cktune.solver.ops.reference import CHUNK, Array, finish


def compute(problem: Gemm, inputs: Mapping[str, Array], out: Array) -> None:
    batch, (M, N, K) = problem.batch, problem.gemm
    a, b = inputs["a"], inputs["b"].reshape(batch, K, N)
    extra = np.broadcast_to(inputs.get("d", 0), out.shape)
    is_blocked = problem.scale == "block"
    along_k = np.arange(K) // SCALE_BLOCK * is_blocked  # where each index finds its scale
    along_n = np.arange(N) // (SCALE_BLOCK if is_blocked else 1)
    columns = max(CHUNK * 8 // (batch * K), 1)
    rows = max(CHUNK // (batch * max(K, min(columns, N))), 1)
    for n in range(0, N, columns):
        right = b[..., n : n + columns].astype(np.float64)
        if problem.scale != "none":
            right *= inputs["b_scale"][..., along_n[n : n + columns]][:, along_k]
        for m in range(0, M, rows):
            left = a[:, m : m + rows].astype(np.float64)
            if problem.scale != "none":
                left *= inputs["a_scale"][:, m : m + rows, along_k]
            where = np.s_[:, m : m + rows, n : n + columns]
            out[where] = finish(problem, left @ right, extra[where])
