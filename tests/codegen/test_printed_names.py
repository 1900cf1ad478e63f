"""GetTypeString, GetInstanceString and Tile Engine's names."""

import pytest

from cktune.codegen import read_instance, read_instances, type_string, with_type_string
from cktune.codegen.parse.type_strings import FORMATS
from cktune.service import queries
from cktune.solver import InputError, solve
from cktune.solver.ops import BY_DEVICE_OP
from samples import CONV_XDL, GEMM_XDL_V3, signed

XDL = CONV_XDL.family.device_op
NAME = f"{XDL}<256, 128, 128, 32, Default, 32, 32, 2, 2, 8, 8, 8, 1, 1, 1>"
UNIVERSAL = (
    "DeviceGemmXdlUniversal<MNKPadding, RCR> BlkSize: 256, BlkTile: 128x128x64, WaveTile: 32x32, "
    "WaveMap: 2x2, VmemReadVec: 8x8, BlkGemmPipelineScheduler: Intrawave, "
    "BlkGemmPipelineVersion: v1"
)
TILE = "gemm_bf16_rcr_compv3_cshuffle_intrawave_False_True_False_False_128x64x32_2x2x1_32x32x8"
SCALED = "gemm fp8 M=512 N=512 K=1024 layout=rcr out=bf16 scale="
PROBLEMS = {
    "preshuffle": SCALED + "rowwise preshuffle=1",
    "block-scale": SCALED + "block",
    "block-scale-preshuffle": SCALED + "block preshuffle=1",
}


def check(text, stock=None, problem=None, arch="gfx942"):
    return queries.check(text, arch=arch, problem=problem, epilogue=None, stock=lambda _: stock)


def test_a_type_string_selects_the_instances_that_have_it():
    assert (type_string(CONV_XDL), type_string(GEMM_XDL_V3)) == (NAME, UNIVERSAL)
    twin, other = CONV_XDL.with_params(ABlockLdsExtraM=0), CONV_XDL.with_params(MPerBlock=64)
    assert with_type_string(NAME, [CONV_XDL, other, twin, GEMM_XDL_V3]) == [CONV_XDL, twin]
    odd = with_type_string(NAME.replace("Default", "OddC"), [CONV_XDL])
    assert odd == [signed(CONV_XDL, specialization="OddC")]
    with pytest.raises(InputError, match="no type string"):
        with_type_string(NAME[:-4] + ">", [])


@pytest.mark.parametrize("device_op", FORMATS)
def test_every_format_reads_back_and_can_be_completed(device_op):
    family = BY_DEVICE_OP[device_op]
    arch = {"dl": "gfx1030", "wmma": "gfx1201"}.get(family.name.split("-")[0], "gfx942")
    problem = PROBLEMS.get(family.name)
    (instance,) = solve(problem, arch=arch, op=family.op, family=family.name, limit=1)
    assert with_type_string(type_string(instance), [instance]) == [instance]
    (found,) = check(type_string(instance), problem=problem, arch=arch)
    assert found.valid and type_string(found.entry.instance) == type_string(instance)


def test_the_verdict_on_a_type_string_says_what_it_rests_on():
    (stock,), (none,), (unsearched,) = (check(NAME, rows) for rows in ([CONV_XDL], [], None))
    assert stock.entry.instance == CONV_XDL and "stock instances, 1 has it" in stock.note
    assert none.valid and "no stock instance has" in none.note and "some values" in none.note
    assert unsearched.valid and "not searched" in unsearched.note
    (odd,) = check(NAME, [CONV_XDL], "conv-fwd fp16 N=1 C=3 K=64 input=8x8 filter=3")
    assert not odd.valid
    with pytest.raises(InputError, match="not one instance"):
        queries.read_baseline(NAME)


def test_a_type_string_that_no_instance_can_have_is_illegal():
    verdict = check(NAME.replace("<256", "<384"))[0].to_json()
    assert "error" not in verdict and "tile-n" in [x["rule"] for x in verdict["violations"]]


def test_names_are_found_in_a_tools_output():
    output = (
        "found 2 instances\n"
        f"Perf: 0.1 ms, 9 TFlops, 3 GB/s, {UNIVERSAL}, "
        "BlkGemmPipelinePrefetchStages: 1, Kpack: 8, KBatch 2\n"
        f"1x2xF=Asm:fwd,nhwc;Xdlops:{NAME};Other:DeviceGroupedConvOther<1, 2>\n"
        f'{{"name": "{TILE}", "next": "DeviceGemmOther<1>"}}\n'
        f"# {NAME}\n"
    )
    split, conv, other, tile, in_quotes = read_instances(output)
    assert [each.line for each in (split, conv, other, tile)] == [2, 3, 3, 4]
    assert split.type_string.select([GEMM_XDL_V3]) == [GEMM_XDL_V3.with_params(KBatch=2)]
    assert "DeviceGemmOther" in in_quotes.error
    assert "no model of" in other.error and tile.instance.tile == (128, 64, 32)


def test_a_tile_engine_name_is_repaired_as_a_name():
    instance = read_instance(TILE)
    assert (instance.signature.dtype, instance.params["pad_n"]) == ("bf16", 1)
    assert check(TILE.replace("intrawave", "interwave"))[0].repaired in (
        TILE,
        TILE.replace("intrawave", "interwave").replace("compv3", "mem"),
    )


def test_an_instance_string_is_read_and_repaired_in_its_own_spelling():
    row = CONV_XDL.row.replace(" ", "").replace("S<", "Seq(").replace(">", ")")
    text = (
        f"{XDL}<2,NHWGC,GKYXC,Tuple(NHWGK),NHWGK,fp16,fp16,fp32,fp16,Tuple(fp16),fp16,PassThrough,"
        f"PassThrough,Add,Default,MNKPadding,{row},fp16,fp16,Default,1>"
    )
    assert read_instance(text) == signed(CONV_XDL, elementwise="Add")
    assert check(text.replace("Seq(1,32,1,8)", "Seq(1,31,1,8)"))[0].repaired == text
