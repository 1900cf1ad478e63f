"""What one block of CK Tile's GEMM does, for the cost estimate. It counts as `matrix_work` does."""

from cktune.solver.hardware.targets import Chip
from cktune.solver.kernels import common, split_k
from cktune.solver.kernels.ck_tile import epilogue, tile_distribution, warp_gemm
from cktune.solver.kernels.common import WIDEST_ACCESS
from cktune.solver.kernels.matrix_cost import IDEAL_STEP, SECTOR
from cktune.solver.model.estimate import Work
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import derived, evaluate
from cktune.solver.model.signature import Signature

_IN_FLIGHT = 32768  # bytes, that the mem pipeline wants for each compute unit


@derived("tile_m", "tile_n", "tile_k", "signature")
def tile_bytes(m: int, n: int, k: int, signature: Signature) -> int:
    return (m + n) * k * signature.size


@derived("pipeline", tile_bytes, "warp_m", "warp_n")
def stages(pipeline: str, size: int, m_waves: int, n_waves: int) -> int:
    blocks = max(4 // (m_waves * n_waves), 1)
    return min(max(-(-_IN_FLIGHT // blocks // size), 2), 8) if pipeline == "mem" else 2


def work(values: Values, problem: Problem, chip: Chip) -> Work:
    size, target = values["signature"].size, values["target"]
    m, n, readers = values["tile_m"], values["tile_n"], (values["warp_n"], values["warp_m"])
    block = readers[0] * readers[1] * target.wave
    if "tile_k" in values:
        split, step, ahead = values["KBatch"], values["tile_k"], evaluate(stages, values)
        held = ahead if values["pipeline"] == "mem" else 1
        buffers = 1 + (values["pipeline"] == "compv4")
        rakes = [evaluate(rake, values) for rake in tile_distribution.RAKES]
        accesses = [(rake.vector, min(rake.run * size / SECTOR, 1)) for rake in rakes]
        read_width = min((evaluate(warp_gemm.pack, values) or 1) * size, WIDEST_ACCESS)
    else:
        split, step = split_k.ideal(m, n, problem, chip), min(IDEAL_STEP // size, problem.gemm.k)
        ahead, held, buffers, read_width = 4, 0, 0, WIDEST_ACCESS
        accesses = [(WIDEST_ACCESS // size, 1)] * 2

    waves, outputs = block / chip.wave, m * n / block
    instructions, lds, cache, registers = 10 * waves, 0.0, 0.0, 32 + outputs
    for rows, count, (vector, used) in zip((m, n), readers, accesses, strict=True):
        moved = rows * step * size
        read = moved * count * (2 if target.matrix == "gfx11" else 1)
        copies = rows * step / vector * (common.load_cost(0, problem) + 1)
        instructions += (copies + read / read_width) / chip.wave
        lds += moved + read
        cache += moved / used
        registers += (held * moved + (buffers or 1 / 2) * read) / block / 4

    store = evaluate(epilogue.vector, values) if "epilogue" in values else 8
    rows, columns = values["warp_tile_m"], values["warp_tile_n"]
    speed = min(rows, columns, 16) / 16
    if size == 1:  # before gfx942, fp8 runs as fp32
        speed *= 1 / 4 if target.matrix in ("gfx908", "gfx90a") else 2
    return Work(
        gemms=split,
        gemm=evaluate(split_k.share, {"problem": problem, "KBatch": split}),
        tile=Mnk(m, n, step),
        threads=block,
        registers=registers,
        lds_bytes=buffers * (m + n) * step * size,
        step_instructions=instructions + m * n * step / (rows * columns * 16),
        step_lds_bytes=lds,
        step_cache_bytes=cache,
        other_instructions=waves * (210 + 2 * outputs + 10 * outputs / store),
        step_matrix_cycles=m * n * step / (max(chip.matrix_rate, 1) * speed),
        loads_ahead=ahead,
        other_bytes=split_k.atomic_bytes({"KBatch": split}, problem),
    )
