"""What a kernel is held to: test data, the reference result, and how near a kernel must come."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from math import prod, sqrt
from pathlib import Path

import numpy as np

from cktune.hip.verify.dtypes import POISON, STORAGE, encode, logical, saturated, storage
from cktune.solver import Problem
from cktune.solver.model.tensor import Tensor
from cktune.solver.ops import OPS
from cktune.solver.ops.reference import Array

# Small integers must come out exactly, which shows one misplaced term. Random values must come
# out to the type's precision, which shows arithmetic done in a narrower type.
CASES = ("integers", "random")
_LARGEST = {"integers": 2, "random": 1}  # of the values drawn
_MEAN_SQUARE = {"integers": 2.5, "random": 1 / 3}
_ULP = {"fp16": 2.0**-10, "bf16": 2.0**-7, "fp32": 2.0**-23, "fp8": 2.0**-3, "bf8": 2.0**-2}
_SUBNORMAL = {"fp8": 2.0**-9, "bf8": 2.0**-16}  # the step between the smallest outputs
_FP32_ROUNDING = 0.425 * 2.0**-24  # the rms relative error of one
_ERROR_SAMPLE = 2**18  # outputs
_CHUNK = 2**18  # outputs that are judged at a time, within a core's cache
_PALETTE = 2**16  # random values; looking one up is quicker than rounding a new one


@dataclass(frozen=True)
class Case:
    """One set of tensors, flat and in the order of memory. `expected` is float32, without gaps."""

    problem: Problem
    name: str
    inputs: tuple[Array, ...]  # in the order of `Problem.tensors`
    expected: Array
    arch: str = ""  # which decides the format of an fp8 or bf8 output

    @classmethod
    def load(cls, problem: Problem, name: str, folder: Path, arch: str = "") -> "Case":
        files = [folder / f"{name}-{tensor.name}.bin" for tensor in problem.tensors]
        if not files[-1].exists():
            for file, array in zip(files, _generate(problem, name), strict=True):
                array.tofile(file.with_suffix(".partial"))
                file.with_suffix(".partial").rename(file)
        types = [*(STORAGE[tensor.dtype] for tensor in problem.tensors[:-1]), np.float32]
        *inputs, expected = (np.memmap(*pair, "r") for pair in zip(files, types, strict=True))
        return cls(problem, name, tuple(inputs), expected, arch)

    @property
    def _dtype(self) -> str:
        return self.problem.tensors[-1].dtype

    def mismatch(self, output: Array, split: int = 1, truncates: bool = False) -> str | None:
        """How `output`, the bytes that the kernel wrote, differs from the reference. `split` is the
        number of partial sums that were each rounded and added to it."""
        output, gap = output.view(storage(self._dtype, self.arch)), self.problem.tensors[-1].gap
        if gap:
            rows = output.reshape(-1, self._row_length)
            if (rows[:, -gap:].view(np.uint8) != POISON).any():
                return "the kernel wrote between the rows of its output"
            output = rows[:, :-gap].reshape(-1)

        def wrong_in(start: int) -> tuple[int, int]:
            """How many, and the first."""
            got = output[start : start + _CHUNK].astype(np.float32)
            right = self._is_right(got, self.expected[start : start + _CHUNK], split, truncates)
            return len(right) - int(np.count_nonzero(right)), start + int(right.argmin())

        with ThreadPoolExecutor(8) as pool:
            wrong = [each for each in pool.map(wrong_in, range(0, len(output), _CHUNK)) if each[0]]
        if not wrong:
            return None
        i, total = wrong[0][1], sum(count for count, _ in wrong)
        return (
            f"{total} of {len(output)} outputs are wrong on {self.name}; "
            f"output {i} is {float(output[i]):g}, "
            f"not {self.expected[i]:g}"
        )

    def error(self, output: Array, truncates: bool) -> float:
        """The rms error of a right `output`, as a multiple of the unsplit kernel's: one that adds
        its terms in fp32, and rounds the sum once."""
        if self._dtype == "int8":
            return 1.0
        rows = output.view(storage(self._dtype, self.arch)).reshape(-1, self._row_length)
        step = max(len(self.expected) // _ERROR_SAMPLE, 1) | 1  # odd, so that it meets all columns
        got = rows[:, : self.problem.contiguous[2]].flat[::step].astype(np.float32)
        expected = saturated(np.array(self.expected[::step]), self._dtype, self.arch)
        rounded = encode(expected, self._dtype, self.arch).astype(np.float32)
        if truncates and self._dtype == "bf16":
            rounded = (expected.view(np.uint32) & 0xFFFF0000).view(np.float32)
        # Each addition rounds a partial sum, whose mean square is on average half the result's.
        summing = _FP32_ROUNDING**2 * (self.problem.gemm.k + 1) / 2 * _mean_square(expected)
        unsplit = _mean_square(rounded - expected) + summing
        return round(sqrt(_mean_square(got - expected) / unsplit), 3) if unsplit else 1.0

    @property
    def _row_length(self) -> int:
        return self.problem.contiguous[2] + self.problem.tensors[-1].gap

    def _is_right(self, got: Array, expected: Array, split: int, truncates: bool) -> Array:
        dtype, terms = self._dtype, self.problem.gemm.k
        expected = saturated(expected, dtype, self.arch)
        exact = encode(expected, dtype, self.arch) if self.name == "integers" else expected
        equal: Array = got == exact.astype(np.float32, copy=False)
        if dtype == "bf16" and truncates:
            equal |= got.view(np.uint32) == expected.view(np.uint32) & 0xFFFF0000
        if dtype == "int8" or equal.all():
            return equal
        # How much larger than the result a value can be when it is rounded to the output's type:
        # by the bias or residual, and with split-K by what partial sums wander.
        scales = sum(tensor.is_scale for tensor in self.problem.tensors)
        larger = _LARGEST[self.name] * (self.problem.epilogue != "none")
        wander = sqrt(terms) * _MEAN_SQUARE[self.name] * _LARGEST[self.name] ** scales * (split > 1)
        # Where A is itself a rounded sum, the kernel rounds a few of A's elements the other way.
        inner = sqrt(self.problem.inner_k) * _MEAN_SQUARE[self.name] * (8 + sqrt(terms) / 8)
        size, ulp = abs(expected) + larger + inner, _ULP[dtype]
        near = abs(got - expected) <= ulp * sqrt(split) * (size + 2 * wander) + (
            # fp32 roundings add up like a random walk, over sums of about sqrt(terms).
            2.0**-21 * terms + _SUBNORMAL.get(dtype, 0)
        )
        if self.name == "random" or not self.problem.keeps_integers:
            return np.asarray(near)
        is_rounded_early = bool(larger or wander) & (size + 6 * wander > 2 / ulp)
        return np.asarray(equal | (near & is_rounded_early))


def _mean_square(values: Array) -> float:
    return float(np.mean(np.square(values, dtype=np.float64)))


def _generate(problem: Problem, name: str) -> list[Array]:
    rng, signature = np.random.default_rng(CASES.index(name)), problem.signature
    computes = dict(zip(problem.tensors, signature.computes, strict=False))  # of A and B

    def palette(tensor: Tensor) -> Array:
        """The values that the tensor is drawn from, as they are stored."""
        dtype = tensor.dtype
        if name == "integers":  # never zero, so that no term can go missing unseen
            return encode(np.array([-2, -1, 1, 2]), dtype)
        if dtype == "int8":
            return np.arange(-128, 128, dtype=np.int8)
        # A scale, or else A, brings an int8 B into the range of the other types' values.
        is_shrunk = signature.inputs.b == "int8" and (tensor.is_scale or tensor in computes)
        # Clear of the subnormals, which some GPUs flush to zero, and where fp8's formats differ.
        is_narrow = "fp8" in (dtype, computes.get(tensor)) or (is_shrunk and dtype == "fp16")
        sizes = np.maximum(rng.random(_PALETTE // 2, np.float32), 2**-6 if is_narrow else 2**-10)
        return encode(np.concatenate([sizes, -sizes]) / (128 if is_shrunk else 1), dtype)

    def as_multiplied(tensor: Tensor, stored: Array) -> Array:
        values, compute = stored.astype(np.float32), computes.get(tensor, tensor.dtype)
        return values if compute == tensor.dtype else encode(values, compute).astype(np.float32)

    *sources, output = problem.tensors
    inputs, arrays = {}, {}
    for tensor in sources:
        values = palette(tensor)
        drawn = rng.integers(0, len(values), prod(tensor.stored_lengths), np.uint16)
        inputs[tensor] = values[drawn]
        arrays[tensor.name] = logical(tensor, as_multiplied(tensor, values)[drawn])
    expected = np.empty(prod(output.lengths), np.float32)
    reference = import_module(f"{OPS[problem.op].package}.reference")
    reference.compute(problem, arrays, logical(replace(output, gap=0), expected))
    return [*inputs.values(), expected]
