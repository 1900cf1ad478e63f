"""GEMMs with scales, a bias, a preshuffled B or a batch, as far as no compiler is needed."""

from itertools import product
from math import pi, sqrt, tanh

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.codegen import cpp_type, header, instance_line, read_instance, read_instances
from cktune.hip.verify.cases import Case
from cktune.service import queries
from cktune.solver import ConflictError, InputError, check, find_target, read_problem, solve
from cktune.solver.engine.small_shapes import probes, reduced
from samples import broken

BLOCK, ROWWISE = "fp8 scale=block out=bf16", "fp8 scale=rowwise out=bf16"
KINDS = {
    BLOCK: {"block-scale"},
    f"{BLOCK} preshuffle=1": {"block-scale-preshuffle"},
    f"{ROWWISE} preshuffle=1": {"preshuffle"},
    "int8 scale=rowwise out=fp16 epilogue=bias": {"xdl-v3-multi-d"},
    "int8 scale=rowwise out=bf16 batch=4": {"batched"},
    "bf16 batch=4 epilogue=bias_relu": {"batched"},
    "fp32 epilogue=bias_gelu": {"xdl-multi-d", "xdl-v3-multi-d"},
}


def gemm(kind, m=48, n=512, k=1024):
    return read_problem(f"gemm {kind} M={m} N={n} K={k} layout=rcr")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(list(KINDS)),
    arch=st.sampled_from(["gfx942", "gfx950"]),
    lengths=st.tuples(st.integers(1, 5000), st.integers(1, 60), st.integers(3, 60)),
)
def test_a_proposal_is_legal_reads_back_and_can_be_verified(kind, arch, lengths):
    m, n, k = lengths
    problem, target = gemm(kind, m, 128 * n, 128 * k), find_target(arch)
    (instance,) = solve(problem, arch=arch, limit=1)
    assert instance.family.name in KINDS[kind] and not broken(instance, str(problem), arch)
    assert read_problem(str(problem)) == problem and "stride" not in str(problem)
    assert read_instance(instance_line(instance)) == instance
    for small in (*probes(instance, target), reduced(problem, instance, target)):
        assert small.signature == problem.signature and not broken(instance, str(small), arch)
    assert probes(instance, target)


def test_rdna_has_wmma_and_xdl_families_with_a_bias():
    found = solve(gemm("fp16 epilogue=bias"), arch="gfx1100", limit=60)
    assert {x.family.name for x in found} == {"wmma-v3-multi-d", "xdl-multi-d", "xdl-v3-multi-d"}


def test_the_pipeline_with_a_race_between_waves_is_proposed_for_one_wave_only():
    problem = gemm(f"{BLOCK} preshuffle=1", m=4096, n=4096)
    found = solve(problem, arch="gfx950", pins={"BlkGemmPipelineVer": "v3"})
    assert {instance.params["BlockSize"] for instance in found} == {64}


def test_check_accepts_the_race_with_a_warning():
    problem = "gemm fp8 M=512 N=512 K=1024 layout=rcr scale=block out=bf16 preshuffle=1"
    for version, rules in (("v1", []), ("v3", ["no-race"])):
        pins = {"BlockSize": 256, "BlkGemmPipelineVer": version}
        (instance,) = solve(problem, arch="gfx942", pins=pins, limit=1)
        verdict = check(instance, arch="gfx942")
        assert verdict.valid and [each.rule for each in verdict.warnings] == rules
        (each,) = queries.check(cpp_type(instance), arch="gfx942", problem=None, epilogue=None)
        assert ("race in LDS" in each.to_json().get("note", "")) == bool(rules)


def test_a_plain_gemm_gets_a_family_with_ds_only_by_name():
    plain = gemm("fp16")
    assert not any("multi-d" in x.family.name for x in solve(plain, arch="gfx942", limit=60))
    assert "ck::Tuple<>" in cpp_type(solve(plain, arch="gfx942", family="xdl-v3-multi-d")[0])


@pytest.mark.parametrize(
    ("kind", "arch", "reason"),
    [
        (BLOCK, "gfx1100", "no matrix instruction of gfx1100 for fp8"),
        (f"{BLOCK} epilogue=bias", "gfx942", "with scale=block there is no bias"),
        ("int8 scale=rowwise", "gfx942", "give out=bf16"),
        ("fp16 scale=rowwise", "gfx942", "the inputs are fp8 or bf8 or int8, not fp16"),
        (f"{BLOCK} batch=2", "gfx942", "not scale=block"),
    ],
)
def test_what_no_op_computes_is_refused_with_its_reason(kind, arch, reason):
    with pytest.raises(ConflictError, match=reason):
        solve(gemm(kind), arch=arch)


@pytest.mark.parametrize("fields", ["N=24 K=32 layout=rcr", "N=16 K=32 layout=rrr"])
def test_a_preshuffled_b_is_whole_pieces_along_k(fields):
    with pytest.raises(InputError, match="a preshuffled B"):
        read_problem(f"gemm fp8 M=1 {fields} preshuffle=1")


def test_a_row_takes_the_vectors_of_another_problems_ds():
    (instance,) = solve(gemm(ROWWISE), arch="gfx942", pins={"KBatch": 1}, limit=1)
    biased = gemm(f"{ROWWISE} epilogue=bias")
    store, *others = instance.fitted(biased).params["CDEShuffleBlockTransferScalarPerVectors"]
    assert others == [store, 1, store] and not broken(
        instance.fitted(biased), str(biased), "gfx942"
    )


def test_only_a_header_that_needs_our_epilogue_defines_it():
    def text(kind):
        return header(solve(gemm(kind), arch="gfx950", limit=2), find_target("gfx950"))

    assert text(f"{ROWWISE} epilogue=bias").count("struct MultiplyMultiplyAdd") == 1
    assert "struct" not in text(ROWWISE) and "-DCK_USE_OCP_FP8" in text(ROWWISE)


def test_an_unknown_epilogue_keeps_its_scales():
    (instance,) = solve(gemm(ROWWISE), arch="gfx942", pins={"KBatch": 1}, limit=1)
    (entry,) = read_instances(cpp_type(instance).replace("MultiplyMultiply", "RowwiseScale"))
    assert entry.instance == instance and "RowwiseScale" in entry.note


def test_the_reference_reads_block_scales_and_pieces_where_aiter_puts_them(tmp_path):
    m, n, k = 3, 144, 272
    case = Case.load(gemm(f"{BLOCK} preshuffle=1", m, n, k), "integers", tmp_path)
    a, b, a_scale, b_scale = (each.astype(float) for each in case.inputs)
    for row, column in product(range(m), (0, 17, 127, 128, 143)):
        total = sum(
            a[row * k + i]
            * b[column // 16 * 16 * k + i // 16 * 256 + column % 16 * 16 + i % 16]
            * a_scale[i // 128 * m + row]
            * b_scale[column // 128 * 3 + i // 128]
            for i in range(k)
        )
        assert case.expected[row * n + column] == total


def test_the_reference_scales_each_matrix_of_a_batch_before_the_bias(tmp_path):
    problem = gemm("int8 scale=rowwise out=fp16 batch=2 epilogue=bias", 3, 5, 4)
    case = Case.load(problem, "integers", tmp_path)
    a, b, a_scale, b_scale, bias = (each.astype(float) for each in case.inputs)
    operands = a.reshape(2, 3, 4), b.reshape(2, 5, 4), a_scale.reshape(2, 3), b_scale.reshape(2, 5)
    assert (case.expected == (np.einsum("gmk,gnk,gm,gn->gmn", *operands) + bias).ravel()).all()


def test_gelu_is_held_to_the_approximation_by_tanh_and_relu_fails_it(tmp_path):
    case = Case.load(gemm("fp16 epilogue=bias_gelu", 8, 8, 2), "integers", tmp_path)
    a, b, bias = (each.astype(float) for each in case.inputs)
    sums = (a.reshape(8, 2) @ b.reshape(8, 2).T + bias).ravel()
    gelu = [x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) for x in sums]
    assert case.mismatch(np.array(gelu, np.float16)) is None
    assert case.mismatch(np.maximum(sums, 0).astype(np.float16))
