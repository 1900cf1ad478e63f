"""The op that fuses two GEMMs: its problems, its instances' text, and its reference."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from cktune.codegen import cpp_type, read_instance, read_instances
from cktune.hip.verify.cases import CASES, Case
from cktune.hip.verify.dtypes import encode, logical
from cktune.solver import InputError, Space, find_target, read_problem, solve
from cktune.solver.engine.small_shapes import probes, reduced
from cktune.solver.ops.gemm_gemm import reference
from cktune.solver.readers.tools.ckprofiler import read_command
from samples import broken, signed

PROFILER = "batched_gemm_add_relu_gemm_add"
SHORT = "gemm-gemm fp16 M=5 N=6 K=7 O=8 batch=2"
STRIDES = "stride_a0=11 stride_b0=12 stride_d0=13 stride_b1=14 stride_d1=15 stride_e1=16"
GFX942 = find_target("gfx942")


@pytest.mark.parametrize(
    ("numbers", "short"),
    [
        ("1 0 1 1 0 1", "gemm-gemm fp16 M=1024 N=1024 K=64 O=128 batch=4"),
        ("1 1 1 1 0 1 5 6 7 8 2", f"{SHORT} layout=rccr"),
        ("1 0 1 1 0 1 5 6 7 8 2" + " -1" * 12, SHORT),
        ("1 0 1 1 0 1 5 6 7 8 2 11 12 13 14 15 16 55 72 65 84 75 80", f"{SHORT} {STRIDES}"),
    ],
)
def test_ckprofilers_line_and_the_short_form_agree(numbers, short):
    problem = read_problem(f"./bin/ckProfiler {PROFILER} {numbers}")
    assert (problem, str(problem)) == (read_problem(short), short)


def test_a_broadcast_or_a_gap_between_matrices_is_never_tuned_as_another_problem():
    line = f"{PROFILER} 1 0 1 1 0 1 5 6 7 8 2 -1 -1 0 -1 -1 -1 -1 99 -1 -1 -1 -1"
    reading = read_command(line.split()).reading
    assert reading.obstacle == "cktune has no kernel for stride_d0=0, batch_stride_b0=99"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gemm-gemm fp16 M=5 N=6 K=7", "lacks O"),
        (f"{SHORT} layout=rcr", "rcrr"),
        (f"{SHORT} stride_b1=7", "stride_b1 is 7, but must be at least 8"),
        (SHORT.replace("O=8", "O=0"), "O must be from 1"),
        (f"{SHORT} # bias", "epilogue"),
        (f"{PROFILER} 1 0 1 1 0 1 5 6 7", "these 9 numbers"),
        (f"{PROFILER} 1 2 1 1 0 1", "the layout is 2"),
    ],
)
def test_a_bad_problem_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_problem(text)


def test_flops_are_those_of_both_gemms():
    assert read_problem(SHORT).flops == 2 * 2 * (5 * 6 * 7 + 5 * 6 * 8)


def test_each_length_is_padded_only_where_it_must_be_and_reads_back():
    for ragged, layout in product(("", "M", "N", "K", "O", "MNKO"), ("rcrr", "rccr")):
        lengths = " ".join(f"{x}={776 if x in ragged else 768}" for x in "MNKO")
        tile = {f"Gemm{axis}PerBlock": 64 for axis in ("0M", "0N", "0K", "1N")}
        (instance,) = solve(
            f"gemm-gemm fp16 {lengths} layout={layout}", arch=GFX942, pins=tile, limit=1
        )
        assert instance.signature.padding == ragged
        assert read_instance(cpp_type(instance)) == instance


def test_n_is_padded_only_if_both_gemms_pad_it():
    (instance,) = solve(SHORT, arch=GFX942, limit=1)
    text = cpp_type(signed(instance, padding="MNKO")).replace("true, 1,", "false, 1,")
    (entry,) = read_instances(text)
    assert "PadGemm1K" in entry.note and list(broken(entry.instance, SHORT)) == ["whole-tiles-n"]


def test_another_epilogue_is_judged_as_the_ops_own_but_another_type_is_not():
    (instance,) = solve(SHORT, arch=GFX942, limit=1)
    text = cpp_type(instance).replace("AddRelu", "AddAddGelu")
    (entry,) = read_instances(text.replace("Tuple<ck::half_t>", "Tuple<F16, F16>", 1))
    assert entry.instance == instance and "AddRelu in place of 'AddAddGelu'" in entry.note
    (entry,) = read_instances(text.replace("Tuple<ck::half_t>", "Tuple<float>", 1))
    assert entry.error.startswith("D0sDataType is")


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_proposals_are_ranked_and_have_small_legal_problems(arch):
    space = Space("gemm-gemm fp16 M=4000 N=3000 K=1000 O=200 batch=16 stride_d0=3008", arch=arch)
    instances = solve(space.problem, arch=arch, limit=8)
    assert instances == sorted(instances, key=space.cost)
    for instance in instances:
        small = reduced(space.problem, instance, space.target)
        assert small.flops < space.problem.flops / 50 and small.tensors[2].gap == 8
        passes = {-(-each.N // instance.tile.k) for each in probes(instance, space.target)}
        assert passes == {1, 2, 3} and not broken(instance, str(small), arch)


@pytest.mark.parametrize("layout", ["rcrr", "rccr"])
@pytest.mark.parametrize("chunk", [16, 2**22])
def test_the_reference_is_the_definition_on_the_stored_matrices(
    layout, chunk, tmp_path, monkeypatch
):
    monkeypatch.setattr(reference, "CHUNK", chunk)
    case = Case.load(read_problem(f"{SHORT} layout={layout} {STRIDES}"), "integers", tmp_path)
    a0, b0, d0, b1, d1 = (each.astype(int) for each in case.inputs)

    def output(g, m, o):
        total = d1[(g * 5 + m) * 15 + o]
        for n in range(6):
            first = sum(a0[(g * 5 + m) * 11 + k] * b0[(g * 6 + n) * 12 + k] for k in range(7))
            at = (g * 6 + n) * 14 + o if layout == "rcrr" else (g * 8 + o) * 14 + n
            total += max(first + d0[(g * 5 + m) * 13 + n], 0) * b1[at]
        return total

    assert list(case.expected) == [output(*at) for at in product(range(2), range(5), range(8))]


def as_a_kernel(case, between=np.float16, lost=None):
    """With sums in fp32, in steps of 16. `lost` is an input whose first element is taken for 0."""
    pairs = zip(case.problem.tensors, case.inputs, strict=False)
    inputs = {t.name: logical(t, stored.astype(np.float32))[0] for t, stored in pairs}
    if lost:
        inputs[lost][0, 0] = 0

    def times(a, b):
        return sum(a[:, k : k + 16] @ b[k : k + 16] for k in range(0, len(b), 16))

    first = np.maximum(times(inputs["a0"], inputs["b0"]) + inputs["d0"], 0)
    total = times(first.astype(between).astype(np.float32), inputs["b1"]) + inputs["d1"]
    return encode(total, "fp16").reshape(-1).view(np.uint8)


@pytest.mark.parametrize("lengths", ["N=16 K=4096", "N=4096 K=64", "N=512 K=512"])
def test_the_tolerance_passes_fp32_sums_and_no_narrower_first_result(lengths, tmp_path):
    problem = read_problem(f"gemm-gemm fp16 M=256 {lengths} O=64")
    integers, random = (Case.load(problem, name, tmp_path) for name in CASES)
    assert [case.mismatch(as_a_kernel(case)) for case in (integers, random)] == [None, None]
    assert random.error(as_a_kernel(random), truncates=False) == pytest.approx(1, abs=0.05)
    assert random.mismatch(as_a_kernel(random, between=encode(np.ones(1), "bf16").dtype))
    assert all(integers.mismatch(as_a_kernel(integers, lost=name)) for name in ("a0", "b0", "b1"))


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_integer_output_may_overflow_where_the_reference_does(tmp_path):
    case = Case.load(read_problem("gemm-gemm fp16 M=4 N=4 K=4 O=4"), "integers", tmp_path)
    case = replace(case, expected=np.array([70_000, -70_000] * 8, np.float32))
    output = np.array([np.inf, -np.inf] * 8, np.float16)
    assert case.mismatch(output.view(np.uint8)) is None
    assert case.mismatch(abs(output).view(np.uint8)).startswith("8 of 16")
