"""What the physical model still misses, as a bounded factor on a kernel's time.

One part of the factor reads the problem alone, and so favours no instance. The other is a small
network that also reads the block's proportions, and is within `TILE_BOUND`. Neither holds anything
for a single tile: both are smooth functions of ratios.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, exp, log2, tanh
from operator import mul
from typing import Any

from cktune.solver.hardware.targets import Chip
from cktune.solver.model.problem import Problem
from cktune.solver.model.work import LINE, Work, power, row_alignment

TILE_BOUND, PROBLEM_BOUND = 0.12, 0.3  # of the factor's logarithm
Block = tuple[int, int, int, bool, float]


@dataclass(frozen=True, eq=False)
class Residual:
    """Weights of features. The last feature is always 1."""

    level: Any  # of the problem's
    linear: Any  # of the tile's and then the problem's
    hidden: Any  # the same, for each unit of the hidden layer
    output: Any  # of the units


def block_of(work: Work) -> Block:
    return work.tile.m, work.tile.n, work.threads, work.has_small_instruction, work.wave_aspect


@lru_cache(maxsize=4096)
def factor(residual: Residual, problem: Problem, chip: Chip, block: Block) -> float:
    level, total, units = _of_problem(residual, problem, chip)
    features = tile_features(problem, chip, block)
    total += sum(map(mul, residual.linear, features))
    for start, weights, weight in zip(units, residual.hidden, residual.output, strict=True):
        total += weight * tanh(sum(map(mul, weights, features), start))
    return exp(level + TILE_BOUND * tanh(total / TILE_BOUND))


@lru_cache(maxsize=64)
def _of_problem(own: Residual, problem: Problem, chip: Chip) -> tuple[float, float, list[float]]:
    """The level, and the problem's share of the linear term and of each unit."""
    features = problem_features(problem, chip)
    level, linear, *units = (
        sum(map(mul, weights[-len(features) :], features))
        for weights in (own.level, own.linear, *own.hidden)
    )
    return PROBLEM_BOUND * tanh(level / PROBLEM_BOUND), linear, units


def problem_features(problem: Problem, chip: Chip) -> list[float]:
    (m, n, k), (a, b, c, *_), signature = problem.gemm, problem.tensor_bytes, problem.signature
    aligned, rate = row_alignment(problem), 2 * chip.compute_units * chip.matrix_rate
    return [
        _octaves(k * signature.size / 2048, 4) / 2,
        _octaves(problem.gemms * m * n / (128 * 128 * chip.compute_units), 6) / 3,
        _octaves(n / 512, 4) / 3,
        _octaves(b / 4e6, 5) / 3,
        _octaves((a + c) / 3e7, 5) / 3,
        _octaves(problem.flops * signature.size / rate / 5e5, 3) / 2,  # long kernels run faster
        log2(aligned / 512) / 3,
        aligned < LINE,
        signature.size == 4,
        signature.has_windows,
        power(chip) < 0.5,
        1,
    ]


def tile_features(problem: Problem, chip: Chip, block: Block) -> list[float]:
    (m, n, _), (rows, columns, threads, has_small_instruction, wave_aspect) = problem.gemm, block
    down, across = ceil(m / rows), ceil(n / columns)
    rounds = problem.gemms * down * across / chip.compute_units
    return [
        _octaves(rows / columns, 3) / 2,
        _octaves(rows * columns / 4096, 4) / 3,
        _octaves(threads / 128, 1),
        has_small_instruction,
        _octaves(wave_aspect, 2) / 2,
        _octaves(rounds / 2, 4) / 2,
        ceil(rounds) - rounds,
        _octaves(down, 5) / 2,
        _octaves(across, 5) / 2,
        2 - 2 * m / (down * rows),
        2 - 2 * n / (across * columns),
    ]


def _octaves(ratio: float, most: int) -> float:
    octaves = log2(ratio)
    return most if octaves > most else -most if octaves < -most else octaves
