"""8-bit floats, inputs of two types, and compute types."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from cases import proposals

from cktune.codegen import instance_line, read_instance
from cktune.hip.verify.cases import Case
from cktune.hip.verify.dtypes import encode, logical
from cktune.service.store.records import InstanceRecord
from cktune.solver import ConflictError, InputError, find_target, read_problem, solve
from cktune.solver.engine.small_shapes import probes
from cktune.solver.ops import FAMILIES
from samples import GEMM_XDL, GEMM_XDL_V3, broken, signed

GEMM = "gemm {} M=256 N=256 K=512 layout=rcr".format
CONV = "conv-{} C=64 K=64 input=16x16 filter=3 pad=1".format
RUN = "1 1 0 1 256 256 512 -1 -1"
SHAPE = "1 1 0 1 2 1 1 64 64 3 3 16 16 1 1 1 1 1 1 1 1"
DRIVER = "convfp16 -n 1 -c 64 -k 64 -H 16 -W 16 -p 1 -q 1 -I NHWC -f NHWC -O NHWC"
LT = "hipblaslt-bench -m 256 -n 256 -k 512 --transA T"


@pytest.mark.parametrize(
    ("text", "arch", "family", "last"),
    [
        (GEMM("bf8 out=fp8"), "gfx942", "xdl", "BF8"),
        (GEMM("fp8 b=bf8"), "gfx950", "xdl", "F8, BF8"),
        (GEMM("fp8 b=fp16"), "gfx90a", "xdl-v3", "F16"),
        (GEMM("fp16 compute=fp8"), "gfx942", "xdl-v3", "F8"),
        (GEMM("bf16 b=int8 epilogue=bias"), "gfx942", "xdl-multi-d", ""),
        (GEMM("bf8 b=fp8 scale=rowwise"), "gfx1201", "wmma-v3-multi-d", "BF8, F8"),
        (CONV("fwd fp8 weight=bf8"), "gfx942", "xdl", "F8, BF8"),
        (CONV("bwd-data fp16 compute=bf8_fp8"), "gfx942", "xdl", "BF8, F8"),
        (CONV("bwd-weight bf16 weight=fp32"), "gfx942", "xdl", "BF16"),
    ],
)
def test_a_proposal_keeps_its_types_as_text_and_in_the_store(text, arch, family, last):
    problem = read_problem(text)
    (instance,) = solve(problem, arch=arch, family=family, limit=1)
    assert read_problem(str(problem)) == problem
    assert instance.row.endswith(last) and not broken(instance, text, arch)
    assert read_instance(instance_line(instance)) == instance
    assert InstanceRecord.of(instance).to_instance() == instance


def test_the_usual_types_have_one_spelling_and_are_not_stored():
    assert str(read_problem(GEMM("fp16 b=fp16 compute=fp16_fp16"))) == GEMM("fp16")
    assert str(read_problem(GEMM("fp8 compute=fp8_bf8 b=bf8"))) == GEMM("fp8") + " b=bf8"
    assert read_problem(CONV("fwd fp8 weight=fp8 out=fp8")) == read_problem(CONV("fwd fp8"))
    assert not any(name.endswith("_dtype") for name in InstanceRecord.of(GEMM_XDL).signature)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("b=fp4", "type of B 'fp4'"),
        ("compute=tf32", "compute type 'tf32'"),
        ("compute=fp8_fp8_fp8", "A's and B's"),
        ("compute=fp8_", "compute type ''"),
        ("compute=", "compute has no value"),
    ],
)
def test_a_bad_type_is_named(fields, cause):
    with pytest.raises(InputError, match=cause):
        read_problem(GEMM(f"fp16 {fields}"))


def test_an_omitted_compute_type_is_the_outputs():
    line = instance_line(signed(GEMM_XDL_V3, dtype="fp8"))
    omitted = read_instance(line.removesuffix(", ck::f8_t>") + ">")
    assert omitted.signature.computes == ("fp16", "fp16")
    assert "computes is fp16" in broken(omitted, GEMM("fp8"))["signature"]
    assert not broken(omitted, GEMM("fp8 compute=fp16"))


def test_a_type_that_stays_out_is_named():
    line = instance_line(signed(GEMM_XDL_V3, b_dtype="fp8"))
    with pytest.raises(InputError, match="BDataType is pk_i4_t"):
        read_instance(line.replace("f8_t", "pk_i4_t"))


def test_the_tuner_never_picks_a_compute_type():
    assert {x.signature.compute_dtype for x in solve(GEMM("fp16"), arch="gfx942")} == {""}
    with pytest.raises(ConflictError, match="no matrix instruction of gfx90a for fp8"):
        solve(GEMM("fp16 compute=fp8"), arch="gfx90a", family="xdl")


def test_lds_holds_the_compute_type_but_in_v3_the_inputs():
    def fits(instance):
        long = signed(instance.with_params(KPerBlock=256), compute_dtype="fp8")
        return "lds-size" not in broken(long.with_params(MPerBlock=64, NPerBlock=64))

    assert fits(GEMM_XDL) and not fits(GEMM_XDL_V3.with_params(ABlockLdsExtraM=1))


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        (f"gemm 4 1 {RUN} -1", GEMM("fp8 out=fp8")),
        (f"gemm_universal 4 1 {RUN} -1 1", GEMM("fp8 b=fp16")),
        (f"gemm_universal 6 1 {RUN} -1 1", GEMM("fp16 compute=fp8")),
        (f"gemm_add_relu 1 1 {RUN} 0 -1", GEMM("bf16 b=int8 epilogue=bias_relu")),
        (f"grouped_conv_fwd 7 1 0 {SHAPE}", CONV("fwd bf8 weight=fp8 out=fp8")),
        (f"grouped_conv_bwd_weight 2 2 {SHAPE} 1", CONV("bwd-weight bf16 weight=fp32")),
        (f"grouped_conv_bwd_weight 3 2 {SHAPE} 1", CONV("bwd-weight fp16 compute=bf8_fp8")),
        (f"{DRIVER} -U fp8 -R fp8 -T bf8 -F 1", CONV("fwd fp16 compute=fp8")),
        (f"{DRIVER} -U fp8 -R fp8 -T bf8 -F 2", CONV("bwd-data fp16 compute=bf8_fp8")),
        (f"{DRIVER.replace('fp16', 'fp8')} -F 1", CONV("fwd fp8")),
        (f"{LT} --a_type f8_r --b_type bf8_r --d_type f16_r", GEMM("bf8 b=fp8")),
        (
            f"{LT} --compute_input_typeA f8_r --compute_input_typeB bf8_r",
            GEMM("fp16 compute=bf8_fp8"),
        ),
    ],
)
def test_another_tools_types_are_read(line, meant):
    assert read_problem(line) == read_problem(meant)


def test_the_reference_rounds_each_input_to_its_compute_type(tmp_path):
    problem = read_problem("gemm fp16 M=8 N=8 K=64 compute=bf8_fp8")
    case = Case.load(problem, "random", tmp_path)
    a, b = (logical(*pair)[0] for pair in zip(problem.tensors, case.inputs, strict=False))

    def result(of_a, of_b):
        product = encode(a, of_a).astype(float) @ encode(b, of_b).astype(float)
        return encode(product, "fp16").reshape(-1).view(np.uint8)

    assert case.mismatch(result("bf8", "fp8")) is None
    assert case.mismatch(result("fp8", "bf8")) and case.mismatch(result("fp16", "fp16"))


@pytest.mark.parametrize("name", ["integers", "random"])
def test_an_fp8_output_has_the_targets_format_and_range(name, tmp_path):
    case = Case.load(read_problem("gemm fp8 M=16 N=16 K=20000 out=fp8"), name, tmp_path)
    fnuz, ocp = (encode(case.expected, "fp8", arch) for arch in ("gfx942", "gfx950"))
    assert name == "random" or (fnuz.max(), ocp.max()) == (240, 448)
    for arch, own, other in (("gfx942", fnuz, ocp), ("gfx950", ocp, fnuz)):
        assert replace(case, arch=arch).mismatch(own.view(np.uint8)) is None
        assert replace(case, arch=arch).mismatch(other.view(np.uint8))


@pytest.mark.parametrize("family", [f for f in FAMILIES if f.name == "xdl" and f.op != "gemm-gemm"])
def test_proposals_of_random_types_are_legal_and_have_problems_to_run_on(family):
    targets = [find_target(name) for name in ("gfx942", "gfx950", "gfx1201")]
    drawn = list(islice(proposals("0", family, targets, small=True, mixed=True), 6))
    assert len({instance.signature.computes for _, instance in drawn}) > 1
    for target, instance in drawn:
        assert not broken(instance, arch=target) and probes(instance, target)
        assert read_instance(instance_line(instance)) == instance
