from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.hip.verify.cases import CASES, Case
from cktune.hip.verify.dtypes import encode, for_arch, logical
from cktune.solver import read_problem
from cktune.solver.model.accuracy import split_error
from cktune.solver.ops.conv import reference
from cktune.solver.ops.conv.reference import compute

PROBLEM = read_problem("conv-fwd fp16 G=2 N=2 C=32 K=8 input=6x7 filter=3 pad=1")


@settings(max_examples=25)
@given(st.tuples(*[st.integers(1, 2)] * 4), st.tuples(*[st.integers(0, 2)] * 4))
def test_the_reference_is_the_definition(steps, pads):
    p = replace(
        PROBLEM,
        C=2,
        K=3,
        filter=(2, 3),
        strides=steps[:2],
        dilations=steps[2:],
        left_pads=pads[:2],
        right_pads=pads[2:],
        epilogue="residual_relu",
    )
    rng = np.random.default_rng(0)
    image, weight, extra = (rng.integers(-9, 9, tensor.lengths) for tensor in p.tensors[:3])
    expected = extra.copy()
    for g, n, k, h, w, y, x in product(*map(range, (*extra.shape, *p.filter))):
        row = h * p.strides[0] + y * p.dilations[0] - p.left_pads[0]
        column = w * p.strides[1] + x * p.dilations[1] - p.left_pads[1]
        if 0 <= row < p.input[0] and 0 <= column < p.input[1]:
            expected[g, n, k, h, w] += image[g, n, :, row, column] @ weight[g, k, :, y, x]
    out = np.empty(extra.shape)
    compute(p, {"a": image, "b": weight, "d": extra}, out)
    assert (out == np.maximum(expected, 0)).all()


@settings(max_examples=25)
@given(st.tuples(*[st.integers(1, 3)] * 4), st.tuples(*[st.integers(0, 2)] * 4))
def test_the_backward_references_are_the_gradients_of_the_forward_one(steps, pads):
    p = replace(PROBLEM, C=2, K=3, filter=(2, 3), strides=steps[:2], dilations=steps[2:])
    p = replace(p, left_pads=pads[:2], right_pads=pads[2:])
    rng = np.random.default_rng(0)
    image, weight, gradient = (rng.integers(-99, 99, tensor.lengths) for tensor in p.tensors)

    def inner(direction, a, b, other):
        out = np.empty(other.shape)
        compute(replace(p, direction=direction), {"a": a, "b": b}, out)
        return (out * other).sum()

    forward = inner("fwd", image, weight, gradient)
    assert inner("bwd_data", gradient, weight, image) == forward
    assert inner("bwd_weight", gradient, image, weight) == forward


@pytest.mark.parametrize("direction", ["fwd", "bwd_data", "bwd_weight"])
def test_the_reference_does_not_depend_on_its_chunks(direction, monkeypatch):
    p, rng = replace(PROBLEM, direction=direction, strides=(2, 1)), np.random.default_rng(0)
    a, b, whole = (rng.integers(-9, 9, tensor.lengths) for tensor in p.tensors)
    in_parts = np.empty_like(whole)
    compute(p, {"a": a, "b": b}, whole)
    monkeypatch.setattr(reference, "_CACHED", 5 * p.G * p.C)
    compute(p, {"a": a, "b": b}, in_parts)
    assert (in_parts == whole).all()


def test_memory_follows_the_layouts_names():
    image, weight, *_ = PROBLEM.tensors
    image, weight = (logical(t, np.empty(t.bytes // 2, np.uint8)) for t in (image, weight))
    assert image.strides == (32, 6 * 7 * 64, 1, 7 * 64, 64)
    assert weight.strides == (8 * 9 * 32, 9 * 32, 1, 3 * 32, 32)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp32", "int8"])
def test_the_rounded_reference_passes_and_one_bad_output_does_not(dtype, name, tmp_path):
    case = Case.load(replace(PROBLEM, dtype=dtype), name, tmp_path)
    output = encode(case.expected, dtype)
    assert case.mismatch(output.view(np.uint8)) is None
    output[5] = encode(case.expected[5:6] + 1, dtype)[0]
    assert case.mismatch(output.view(np.uint8)).startswith("1 of 1344 outputs")


def test_fp8_is_e4m3_with_the_targets_bias_and_gives_fp16(tmp_path):
    stored = encode(np.array([1, -2, 0.875, 2**-6]), "fp8")
    assert list(for_arch(stored, "fp8", "gfx950").view(np.uint8)) == [0x38, 0xC0, 0x36, 0x08]
    assert list(for_arch(stored, "fp8", "gfx942:sramecc+").view(np.uint8)) == [
        0x40,
        0xC8,
        0x3E,
        0x10,
    ]
    assert list(stored.astype(float)) == [1, -2, 0.875, 2**-6]
    case = Case.load(read_problem("gemm fp8 M=8 N=8 K=64"), "random", tmp_path)
    assert case.mismatch(encode(case.expected, "fp16").view(np.uint8)) is None
    assert case.mismatch(encode(case.expected / 4, "fp16").view(np.uint8))


def test_an_unwritten_output_is_wrong(tmp_path):
    case = Case.load(PROBLEM, "random", tmp_path)
    assert case.mismatch(np.full(2 * 1344, 0xFF, np.uint8)).startswith("1344 of 1344")


def test_fp16_computed_as_bf16_is_wrong(tmp_path):
    case = Case.load(PROBLEM, "random", tmp_path)
    a, b, e = PROBLEM.tensors

    def output(narrow):
        out = np.zeros(len(case.expected))
        image, weight = (logical(t, narrow(v)) for t, v in zip((a, b), case.inputs, strict=False))
        compute(PROBLEM, {"a": image, "b": weight}, logical(e, out))
        return encode(out, "fp16").view(np.uint8)

    assert case.mismatch(output(lambda values: values)) is None
    assert case.mismatch(output(lambda values: encode(values, "bf16")))


@pytest.mark.parametrize("layout", ["rrr", "rcr", "crr", "ccr"])
def test_a_gemm_follows_its_layout_and_strides(layout, tmp_path):
    problem = read_problem(f"gemm fp32 M=3 N=4 K=5 layout={layout} stride_a=7 stride_b=6")
    case = Case.load(problem, "integers", tmp_path)

    def at(operand, row, column):
        slow, fast = (row, column) if layout[operand] == "r" else (column, row)
        return case.inputs[operand][slow * problem.strides[operand] + fast]

    sums = [sum(at(0, m, k) * at(1, k, n) for k in range(5)) for m in range(3) for n in range(4)]
    assert list(case.expected) == sums


def test_a_write_between_the_rows_is_wrong(tmp_path):
    case = Case.load(read_problem("gemm fp32 M=2 N=2 K=2 stride_c=3"), "integers", tmp_path)
    output = np.full(24, 0xFF, np.uint8).view(np.float32).reshape(2, 3)
    output[:, :2] = case.expected.reshape(2, 2)
    assert case.mismatch(output.reshape(-1).view(np.uint8)) is None
    output[0, 2] = 0
    assert "between the rows" in case.mismatch(output.reshape(-1).view(np.uint8))


def test_only_a_family_that_truncates_bf16_may_do_so(tmp_path):
    case = Case.load(read_problem("gemm bf16 M=16 N=16 K=40000 layout=rcr"), "integers", tmp_path)
    truncated = (case.expected.view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
    assert case.mismatch(truncated) and case.mismatch(truncated, truncates=True) is None


def test_split_k_may_round_each_share_but_not_lose_one(tmp_path):
    case = Case.load(read_problem("gemm fp16 M=32 N=32 K=4096"), "random", tmp_path)
    a, b = (logical(case.problem.tensors[i], case.inputs[i])[0].astype(float) for i in (0, 1))
    shares = [(a[:, k : k + 256] @ b[k : k + 256]).astype(np.float16) for k in range(0, 4096, 256)]
    whole, short = (sum(each).reshape(-1).view(np.uint8) for each in (shares, shares[1:]))
    assert case.mismatch(whole, split=16) is None
    assert case.mismatch(whole) and case.mismatch(short, split=16)


@pytest.mark.parametrize("split", [1, 2, 4, 16])
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_the_error_of_rounded_shares_is_what_the_solver_expects(dtype, split, tmp_path):
    case = Case.load(read_problem(f"gemm {dtype} M=96 N=96 K=2048"), "random", tmp_path)
    a, b = (logical(case.problem.tensors[i], case.inputs[i].astype(float))[0] for i in (0, 1))
    total = np.zeros((96, 96))
    for left, right in zip(np.hsplit(a, split), np.vsplit(b, split), strict=True):
        share = encode(left @ right, dtype).astype(float)
        total = encode(total + share, dtype).astype(float)
    error = case.error(encode(total, dtype).reshape(-1).view(np.uint8), truncates=False)
    assert error == pytest.approx(split_error(dtype, split), rel=0.08)
