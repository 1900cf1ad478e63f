"""What the pipelines of CK Tile's GEMM hold in LDS and in registers, and what a block does."""

from cktune.solver.hardware.targets import Chip
from cktune.solver.kernels import matrix_cost, split_k
from cktune.solver.kernels.ck_tile import epilogue, tile_distribution, warp_gemm
from cktune.solver.kernels.common import WIDEST_ACCESS
from cktune.solver.kernels.matrix_cost import BlockPlan, Buffers, OperandPlan
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import derived, evaluate
from cktune.solver.model.signature import Signature
from cktune.solver.model.work import Work

_LONGEST_STEP = 256  # that `solve` proposes
_IDEAL = matrix_cost.IDEAL_BUFFERS._replace(ahead=8)
_LIKE = {"mem": "v2", "compv3": "v3", "compv4": "v4"}  # the XDL pipeline that each follows


@derived("tile_m", "tile_n", "tile_k", "signature")
def tile_bytes(m: int, n: int, k: int, signature: Signature) -> int:
    return (m + n) * k * signature.size


@derived("pipeline", tile_bytes, "warp_m", "warp_n")
def stages(pipeline: str, size: int, m_waves: int, n_waves: int) -> int:
    blocks = max(4 // (m_waves * n_waves), 1)
    return min(max(-(-matrix_cost.IN_FLIGHT // blocks // size), 2), 8) if pipeline == "mem" else 2


def work(values: Values, problem: Problem, chip: Chip) -> Work:
    size, target = values["signature"].size, values["target"]
    m, n, readers = values["tile_m"], values["tile_n"], (values["warp_n"], values["warp_m"])
    if "tile_k" in values:
        split, step, ahead = values["KBatch"], values["tile_k"], evaluate(stages, values)
        in_lds = 1 + (values["pipeline"] == "compv4")
        staged = ahead if values["pipeline"] == "mem" else 1
        buffers = Buffers(ahead, staged, in_lds, in_lds, _LIKE.get(values["pipeline"], "v1"))
        gemm, ideal_split = split_k.share.compute(problem, split), 1
        rakes = [evaluate(rake, values) for rake in tile_distribution.RAKES]
        accesses = [(rake.vector, rake.run * size) for rake in rakes]
        read_bytes = min((evaluate(warp_gemm.pack, values) or 1) * size, WIDEST_ACCESS)
    else:  # the mode is not solved yet
        split = ideal_split = split_k.most(m, n, values)
        longest = min(_LONGEST_STEP, 1 << (target.lds_bytes // ((m + n) * size)).bit_length() >> 1)
        limits = max(longest, 1), (m + n) * size, _IDEAL
        gemm, step, buffers = matrix_cost.ideal_loop(split_k.share.compute(problem, split), *limits)
        accesses, read_bytes = [(WIDEST_ACCESS // size, matrix_cost.BURST)] * 2, WIDEST_ACCESS
    rows, columns = values["warp_tile_m"], values["warp_tile_n"]
    speed = min(rows, columns, 16) / 16
    if size == 1:  # before gfx942, fp8 runs as fp32
        speed *= 1 / 4 if target.matrix in ("gfx908", "gfx90a") else 2
    plan = BlockPlan(
        gemms=split,
        gemm=gemm,
        tile=Mnk(m, n, step),
        threads=readers[0] * readers[1] * target.wave,
        instruction=rows * columns,
        speed=speed,
        operands=[
            OperandPlan(length * step / vector, length * step / vector, run, count, read_bytes)
            for length, count, (vector, run) in zip((m, n), readers, accesses, strict=True)
        ],
        buffers=buffers,
        store=evaluate(epilogue.vector, values) if "epilogue" in values else 8,
        rounds=m * n // (rows * columns * readers[0] * readers[1]),  # a warp tile at a time
        atomic_bytes=split_k.atomic_bytes.compute(problem, split // ideal_split),
        ideal_split=ideal_split,
        is_calibrated=False,
    )
    return matrix_cost.work(plan, problem, target, chip)
