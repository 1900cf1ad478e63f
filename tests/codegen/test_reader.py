from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cktune.codegen import cpp_type, header, instance_line, read_instance, read_instances
from cktune.solver import InputError, find_target
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, GROUPS_FIRST, layout_name
from cktune.solver.ops.conv.signature import ConvSignature
from samples import (
    CONV_XDL,
    GEMM_XDL_V3,
    GFX1030,
    HALF_COPY,
    HALF_COPY_ROW,
    MATRIX_INSTANCES,
    OP,
    SMALL,
    signed,
)

LINE = f"{OP}: {HALF_COPY_ROW}"


@given(
    st.sampled_from(["fp16", "bf16", "fp32", "int8"]),
    st.integers(1, 3),
    st.sampled_from([CHANNELS_LAST, GROUPS_FIRST]),
    st.sampled_from(["PassThrough", "Add", "AddRelu"]),
    st.sampled_from(["Default", "Filter1x1Pad0", "OddC"]),
    st.sampled_from(["MNK", "", "MK"]),
)
def test_every_written_form_reads_back(dtype, ndim, layout, elementwise, specialization, padding):
    signature = ConvSignature(
        dtype=dtype,
        ndim=ndim,
        layout=layout_name(layout, ndim),
        elementwise=elementwise,
        specialization=specialization,
        padding=padding,
    )
    instance = replace(HALF_COPY, signature=signature)
    for text in (instance_line(instance), cpp_type(instance), header([instance], GFX1030)):
        assert read_instance(text) == instance


@given(st.sampled_from(MATRIX_INSTANCES), st.sampled_from(["fp16", "bf16", "int8"]), st.data())
def test_optional_and_run_time_parameters_read_back(instance, dtype, data):
    family = instance.family
    optional = (p for p in family.parameters if p.name not in family.tuning)
    changes = {p.name: data.draw(st.sampled_from(p.usual)) for p in optional}
    changed = signed(instance.with_params(**changes), dtype=dtype)
    assert read_instance(instance_line(changed)) == changed


def test_split_k_is_no_template_argument():
    split = GEMM_XDL_V3.with_params(KBatch=4)
    assert cpp_type(split) == cpp_type(GEMM_XDL_V3) and split.row == GEMM_XDL_V3.row
    assert instance_line(split).endswith(" // KBatch=4")
    assert "constexpr int KBatch0 = 4;" in header([split], GFX1030)


def test_an_open_scheduler_stands_for_both_and_switched_off_rows_are_skipped():
    row = f"""DeviceGemm_Xdl_CShuffleV3<Row, Col, Row, F16, F16, F16, F32, F16, PassThrough,
        PassThrough, PassThrough, Spec, {GEMM_XDL_V3.row}, Sched, BlockGemmPipelineVersion::v2>"""
    (entry,) = read_instances(
        "template <BlockGemmPipelineScheduler Sched, GemmSpecialization Spec>\n"
        f"using Table = std::tuple<\n#if 0\n{row},\n#endif\n{row}>;"
    )
    schedulers = [each.params["BlkGemmPipeSched"] for each in entry.instances]
    assert schedulers == ["Intrawave", "Interwave"]
    # Of those that a row stands for, a legal one is judged.
    illegal = entry.instance.with_params(BlockSize=384)
    assert (
        replace(entry, instance=illegal).filled(find_target("gfx942"), None).instance
        == (entry.alternatives[0])
    )


def test_an_unknown_epilogue_is_replaced_and_the_reader_says_so():
    with_bias = signed(CONV_XDL, elementwise="Add")
    (entry,) = read_instances(cpp_type(with_bias).replace("::Add,", "::Bilinear,"))
    assert entry.instance == with_bias and "Bilinear" in entry.note


def test_the_short_form_is_used_only_where_it_means_the_same_kernel():
    assert instance_line(HALF_COPY) == LINE
    assert ":" + OP + "<" in instance_line(
        replace(HALF_COPY, signature=ConvSignature(dtype="fp32"))
    )


def test_a_source_file_with_aliases_comments_and_template_parameters():
    source = f"""#include "x.hpp"
        template <ck::index_t... Is> using S = ck::Sequence<Is...>;
        using Data = float;  // not {OP}<1>
        using Out = ck::tensor_layout::convolution::G_NHW_K;
        static constexpr auto Spec = ConvolutionForwardSpecialization::Filter1x1Pad0;
        const char* name = "{OP}<";
        template <typename InLayout, typename Epilogue>
        using Table = std::tuple<
            {OP}<2, Data, F32, Empty_Tuple, Data, float, /* in */ InLayout, GKYXC,
                ck::Tuple<>, Out, PassThrough, PassThrough, Epilogue, Spec, GemmMNKPadding,
                {HALF_COPY_ROW}>>;
    """
    (entry,) = read_instances(source)
    assert entry.line == 9
    assert entry.instance.values == HALF_COPY.values
    assert entry.instance.signature == ConvSignature(dtype="fp32", specialization="Filter1x1Pad0")


def test_a_bad_line_is_refused_and_the_rest_are_read():
    unknown = "DeviceBatchedGemmXdl<F16, S<1,\n2>>"
    text = (
        f"{LINE}\r\n\nnonsense, 1\n{OP}: 1, 2\n{unknown}\n# note\n {cpp_type(SMALL)},\n{LINE} // x"
    )
    entries = read_instances(text)
    assert [(each.line, each.instance) for each in entries] == [
        *((1, HALF_COPY), (3, None), (4, None), (5, None), (8, SMALL), (9, HALF_COPY))
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LINE.replace("256", "256 128"), "BlockSize is '256 128': cannot read"),
        (LINE.replace("256", "Block"), "BlockSize is 'Block'"),
        (LINE.replace("256", "0400"), "BlockSize is '0400'"),
        (LINE.replace("256", 'system("x")'), "cannot work out its value"),
        (LINE.replace("256", "S<" * 5000 + ">" * 5000), "over the limit of 2000"),
        (LINE + ", 1", "takes 27 arguments, not 28"),
        (cpp_type(HALF_COPY)[:-1], "line 1, column 77: this '<' has no closing '>'"),
        (cpp_type(HALF_COPY).replace("float", "ck::half_t"), "AccDataType is half_t"),
        (cpp_type(HALF_COPY).replace("ck::half_t", "double"), "unknown ADataType"),
        (cpp_type(HALF_COPY).replace("::NHWGC", "::X<1>"), "cannot read the layouts"),
        (HALF_COPY_ROW, "an instance is a whole C++ type"),
    ],
    ids=range(11),
)
def test_unreadable_text_names_its_cause(text, cause):
    with pytest.raises(InputError) as raised:
        read_instance(text)
    assert cause in str(raised.value)


@given(st.sampled_from([LINE, cpp_type(SMALL)]), st.integers(0, 900), st.integers(0, 9), st.text())
def test_damaged_text_is_refused_or_holds_only_numbers(text, at, cut, junk):
    for entry in read_instances(text[:at] + junk + text[at + cut :]):
        assert entry.error or set(entry.instance.row) <= set("0123456789S<>, -")


def test_a_header_states_its_flags_and_what_it_needs():
    text = header([HALF_COPY], GFX1030, flags=["-DX=a b\\"])
    assert "// Flags: -x hip -std=c++20 -O3 --offload-arch=gfx1030 '-DX=a b\\'\n" in text
    assert "C % 8 == 0, K % 2 == 0, filter taps x C % 32 == 0" in text
