"""Rows for CK's library, against the tables and the parsers of the pinned CK."""

import re
from dataclasses import astuple, replace
from importlib import import_module
from itertools import islice

import pytest

from cktune.codegen import read_instances
from cktune.codegen.formats import FORMATS, Selection
from cktune.codegen.formats.library import library_row
from cktune.hip.toolchain.download import CK
from cktune.hip.toolchain.stock import installed_rows
from cktune.solver import InputError, Space, find_target, read_problem, solve
from cktune.solver.ops import FAMILIES

CONV = "conv-fwd fp16 N=8 C=64 K=128 input=28x28 filter=3 pad=1"
GEMM = "gemm bf16 M=512 N=512 K=4096 layout=rcr"


@pytest.fixture(scope="module")
def ck(build_settings):
    return CK.install(build_settings.cache)


def written(instances, **more):
    return FORMATS["library"].write(Selection(instances, find_target("gfx942"), **more))


@pytest.mark.compiles
@pytest.mark.parametrize(
    ("package", "problem", "family", "fields"),
    [
        ("universal_gemm", GEMM, "xdl-v3", {"b_layout": "Col", "a_element_dtype": "BF16"}),
        ("batched_universal_gemm", f"{GEMM} batch=4", "batched", {"acc_dtype": "F32"}),
        ("grouped_conv_fwd", CONV, "xdl-v3", {"e_element_dtype": "F16"}),
    ],
)
def test_inductor_reads_the_rows(ck, monkeypatch, package, problem, family, fields):
    monkeypatch.syspath_prepend(ck / "python")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    pipelines = ({"BlkGemmPipeSched": "Intrawave", "BlkGemmPipelineVer": x} for x in ("v1", "v3"))
    instances = [
        each
        for pins in pipelines  # the first is CK's default
        for each in solve(problem, arch="gfx942", family=family, pins=pins, limit=2)
    ]
    parser = import_module(f"ck4inductor.{package}.gen_instances")
    ops = parser.parse_instances(written(instances).text.splitlines())
    for instance, op in zip(instances, ops, strict=True):
        assert vars(op).items() >= fields.items()
        assert op.gemm_specialization.startswith("GemmSpecialization::")
        tuning = tuple(instance.params[name] for name in instance.family.tuning)
        assert astuple(op)[list(vars(op)).index("block_size") :][: len(tuning)] == tuning
        assert op.block_gemm_pipeline_version.endswith(instance.params["BlkGemmPipelineVer"])


@pytest.mark.compiles
@pytest.mark.parametrize("family", [x for x in FAMILIES if "conv" in x.op and x.stock], ids=repr)
def test_a_row_has_the_parameters_of_cks_table(ck, family):
    """Up to the specialisation, which cktune spells out."""
    texts = (file.read_text() for pattern in family.stock for file in sorted(ck.glob(pattern)))
    theirs = re.sub(r"\s", "", "".join(texts)).replace("Empty_Tuple", "Tuple<>")
    row = next(x for x in installed_rows(family) if x.signature.dtype == "fp16")
    ours = library_row(replace(row, signature=replace(row.signature, elementwise="PassThrough")))
    assert ours.replace(" ", "").partition(",Convolution")[0] in theirs


@pytest.mark.parametrize(
    "problem",
    [
        *(CONV, f"{CONV} layout=NCHW epilogue=bias", CONV.replace("fwd", "bwd-data")),
        *(CONV.replace("fwd", "bwd-weight"), GEMM, f"{GEMM} epilogue=bias"),
        "gemm fp8 M=16 N=512 K=512 layout=rcr scale=block out=bf16",
        "gemm-gemm fp16 M=128 N=128 K=64 O=64",
    ],
)
def test_rows_read_back(problem):
    ranked = Space(problem, arch="gfx942").ranked()
    instances = list(islice((x for x in ranked if x.family.library == "ck"), 4))
    entries = read_instances(written(instances).text, problem=read_problem(problem))
    assert instances
    for entry, instance in zip(entries, instances, strict=True):
        assert entry.instance.with_params(**instance.runtime) == instance


def test_a_shipped_row_with_the_same_type_string_is_named():
    shipped, other = solve(CONV, arch="gfx942", family="xdl", limit=2)
    twin = shipped.with_params(ABlockLdsExtraM=1 - shipped.params["ABlockLdsExtraM"])
    output = written([other, twin, shipped, twin], stock=lambda _: [shipped], basis="model")
    assert len(output.text.splitlines()) == 3
    assert re.fullmatch(
        r"Evidence: model\. Row 2: CK ships another row with the same type string\. MIOpen [^.]*\. "
        r"Row 3: CK ships this row already\.",
        output.warning,
    )
    bf16 = replace(shipped, signature=replace(shipped.signature, dtype="bf16"))
    assert not written([twin], stock=lambda _: [bf16]).warning
    assert "not compared" in written([twin]).warning


def test_what_a_row_cannot_hold_is_said():
    split = solve(GEMM, arch="gfx942", family="xdl-v3", pins={"KBatch": 2}, limit=1)
    assert "Row 1: run with KBatch=2" in written(split).warning
    with pytest.raises(InputError, match="no table of TileGemm"):
        written(solve(GEMM, arch="gfx942", family="tile", limit=1))
