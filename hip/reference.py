"""The truth that a kernel is held to: test data, and its convolution in float64."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktune.hip.layout import Tensor, tensors
from cktune.solver import Conv

Array = NDArray[Any]

# Small integers must come out exactly, which shows one misplaced term. Random values must come
# out to the type's precision, which shows arithmetic done in a narrower type.
CASES = ("integers", "random")
_STORAGE = {"fp16": np.float16, "bf16": np.uint16, "fp32": np.float32, "int8": np.int8}
_ULP = {"fp16": 2.0**-10, "bf16": 2.0**-7, "fp32": 2.0**-23}
_CHUNK = 2**22  # elements worked on at a time


def encode(values: Array, dtype: str) -> Array:
    """As the GPU stores them: rounded to nearest even, or for int8 wrapped."""
    if dtype == "bf16":
        bits = values.astype(np.float32).view(np.uint32)
        return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, dtype=np.uint16)
    return (values.astype(np.int64) if dtype == "int8" else values).astype(_STORAGE[dtype])


def decode(stored: Array, dtype: str) -> Array:
    if dtype == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32)


def convolve(problem: Conv, image: Array, weight: Array, extra: Array, out: Array) -> None:
    """All arrays have CK's order of dimensions. `extra` is the bias or the residual."""
    image, extra, out = (np.moveaxis(array, 2, -1) for array in (image, extra, out))
    extra = np.broadcast_to(extra, out.shape)
    pixels = problem.gemm.m
    chunk = max(_CHUNK // (problem.G * max(problem.C, problem.K)), 1)
    for start in range(0, pixels, chunk):
        at = np.unravel_index(np.arange(start, min(start + chunk, pixels)), out.shape[1:-1])
        where: Any = (slice(None), *at)
        total: Array = np.zeros((problem.G, len(at[0]), problem.K))
        for tap in product(*map(range, problem.filter)):
            source = [
                at[i + 1] * problem.strides[i]
                + offset * problem.dilations[i]
                - problem.left_pads[i]
                for i, offset in enumerate(tap)
            ]
            clipped = [np.clip(x, 0, n - 1) for x, n in zip(source, problem.input, strict=True)]
            pixel: Any = (slice(None), at[0], *clipped)
            terms = image[pixel].astype(np.float64)
            terms[:, np.not_equal(source, clipped).any(axis=0)] = 0
            total += terms @ np.moveaxis(weight, (0, 2, 1), (-3, -2, -1))[tap].astype(np.float64)
        if problem.epilogue != "none":
            total += extra[where]
        if problem.dtype == "int8":  # as in CK, a sum that overflows wraps before the ReLU
            total = encode(total, "int8")
        out[where] = np.maximum(total, 0) if problem.epilogue.endswith("relu") else total


@dataclass(frozen=True)
class Case:
    """One set of tensors, flat and in the order of memory. `expected` is float32."""

    problem: Conv
    name: str
    image: Array
    weight: Array
    extra: Array
    expected: Array

    @classmethod
    def load(cls, problem: Conv, name: str, folder: Path) -> "Case":
        files = [folder / f"{name}-{part}.npy" for part in ("image", "weight", "extra", "expected")]
        if not files[-1].exists():
            for file, array in zip(files, _generate(problem, name), strict=True):
                np.save(file.with_suffix(".partial.npy"), array.reshape(-1))
                file.with_suffix(".partial.npy").rename(file)
        image, weight, extra, expected = (np.load(file, mmap_mode="r") for file in files)
        return cls(problem, name, image, weight, extra, expected)

    def mismatch(self, output: Array) -> str | None:
        """How `output`, the bytes that the kernel wrote, differs from the truth."""
        dtype, terms = self.problem.dtype, self.problem.gemm.k
        output = output.view(_STORAGE[dtype])
        wrong, example = 0, ""
        for start in range(0, len(output), _CHUNK):
            got = decode(output[start : start + _CHUNK], dtype)
            expected = self.expected[start : start + _CHUNK]
            if _is_exact(dtype, self.name):
                right = got == expected
            else:
                # One rounding to the output's type, plus fp32 roundings that add up like a random
                # walk over sums of about sqrt(terms).
                right = abs(got - expected) <= _ULP[dtype] * abs(expected) + 2.0**-21 * terms
            if (count := len(right) - int(np.count_nonzero(right))) and not wrong:
                i = int(right.argmin())
                example = f"output {start + i} is {got[i]:g}, not {expected[i]:g}"
            wrong += count
        return (
            f"{wrong} of {len(output)} outputs are wrong on {self.name}; {example}"
            if wrong
            else None
        )


def _is_exact(dtype: str, name: str) -> bool:
    return name == "integers" or dtype == "int8"


def _generate(problem: Conv, name: str) -> list[Array]:
    rng, dtype = np.random.default_rng(CASES.index(name)), problem.dtype

    def draw(shape: tuple[int, ...]) -> Array:
        if name == "integers":  # never zero, so that no term can go missing unseen
            return encode(
                np.array([-2, -1, 1, 2], np.int8)[rng.integers(0, 4, shape, np.int8)], dtype
            )
        if dtype == "int8":
            return rng.integers(-128, 128, shape, np.int8)
        values = rng.random(shape, np.float32) * 2 - 1
        # Clear of fp16's subnormals, which some GPUs flush to zero.
        return encode(np.copysign(np.maximum(abs(values), 2**-10), values), dtype)

    def logical(stored: Array, tensor: Tensor) -> Array:
        return stored.transpose(np.argsort(tensor.order))

    a, b, e = tensors(problem)
    d = e
    if problem.epilogue != "residual_relu":
        d = Tensor((problem.G, 1, problem.K, *[1] * problem.ndim), e.order)
    inputs = [draw(tensor.stored_lengths) for tensor in (a, b, d)]
    image, weight, extra = (
        logical(decode(array, dtype), tensor)
        for array, tensor in zip(inputs, (a, b, d), strict=True)
    )
    expected = np.empty(e.stored_lengths, np.float32)
    convolve(problem, image, weight, extra, logical(expected, e))
    return [*inputs, decode(encode(expected, dtype), dtype) if name == "integers" else expected]
