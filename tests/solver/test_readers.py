from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cktune.solver import InputError, find_target, read_problem
from samples import DENOISER, DENOISER_LINE


def test_a_miopen_line_and_the_short_form_agree():
    assert read_problem("conv-fwd fp16 C=64 K=64 input=544x960 filter=3 pad=1") == DENOISER
    assert DENOISER.gemm == (544 * 960, 64, 576)
    assert DENOISER.layout == "NHWGC_GKYXC_NHWGK"


def test_miopen_defaults_are_the_drivers():
    problem = read_problem("conv -F 1")
    assert (problem.N, problem.C, problem.K, problem.dtype) == (100, 3, 32, "fp32")
    assert (problem.left_pads, problem.output) == ((0, 0), (30, 30))
    assert problem.layout == "NGCHW_GKCYX_NGKHW"


def test_channels_are_totals_over_the_groups():
    problem = read_problem("convbfp16 -c 48 -k 96 -g 3 -F 1")
    assert (problem.G, problem.C, problem.K, problem.dtype) == (3, 16, 32, "bf16")


@pytest.mark.parametrize(
    "prefix",
    [
        "./bin/MIOpenDriver ",
        "MIOPEN_FIND_MODE=1 /opt/rocm/bin/MIOpenDriver.exe \\\n",
        "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver ",
    ],
)
def test_what_stands_before_the_operation_is_skipped(prefix):
    assert read_problem(prefix + DENOISER_LINE + " -t 1 -S Solver\r\n") == DENOISER


def test_the_depth_stride_flag_is_not_a_comment():
    problem = read_problem("conv -_ 3 -! 9 -# 2 -@ 1 -F 1 -I ndhwc -f NDHWC -O NDHWC # c1 bias")
    assert (problem.strides, problem.output[0], problem.epilogue) == ((2, 1, 1), 5, "bias")
    assert problem.layout == "NDHWGC_GKZYXC_NDHWGK"


def test_same_padding():
    assert read_problem("conv -H 15 -W 16 -u 2 -v 2 -z same -F 1").left_pads == (1, 0)


def test_a_padding_is_no_pointer():
    problem = read_problem("conv-fwd fp16 C=8 K=8 input=17x17 filter=1x7 pad=0x3 right_pad=0x2")
    assert (problem.left_pads, problem.right_pads) == ((0, 3), (0, 2))


def test_op_picks_among_directions():
    assert read_problem("conv -n 1", op="conv-bwd-data").direction == "bwd_data"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "cannot read"),
        ("hello", "cannot read"),
        ("conv", "cannot read"),
        ("conv -n 1", "add -F 1"),
        ("gemm", "lacks the type"),
        ("MIOpenDriver conv -F 1; MIOpenDriver conv -F 2", "2 commands"),
        ("convfp61 -F 1", "did you mean convfp16"),
        ("conv -F 1 -W", "-W has no value"),
        ("conv -c -k 8 -F 1", "-c has no value"),
        ("conv -F 1 --in_chanels 3", "did you mean --in_channels"),
        ("conv -F 1 -c 30 -g 4", "does not divide"),
        ("conv -F 1 -n 1.5", "whole number"),
        ("conv -F 1 -n 0", "N must be from 1"),
        ("conv -F 1 -u 0 -z same", "strides must be from 1"),
        ("conv -F 1 -n 99999999999", "N must be from 1"),
        ("conv -F 1 -H 2", "no output"),
        ("conv -F 1 -m transposed", "did you mean trans"),
        ("conv -F 1 -Z 1", "cannot be tuned"),
        ("conv -F 1 -U fp4", "unknown cast type"),
        ("conv -F 1 # bias bias_relu", "two epilogues"),
        ("conv-fwd C=1 K=1 input=8 filter=1", "lacks the type"),
        ("conv-fwd fp16 C=1 C=2", "twice"),
        ("conv-fwd fp16 C=1 K=1 input=8x8 filter=1x1x1", "filter has 3 lengths"),
        ("conv-fwd fp16 C=1 K=1 input=8x8 filter=1 strides=2", "did you mean stride"),
        ("conv " * 5000, "at most"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_problem_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_problem(text)


@given(st.data(), st.integers(1, 3))
def test_a_problem_reads_back_from_its_text(data, ndim):
    def lengths(low, high):
        return "x".join(str(data.draw(st.integers(low, high))) for _ in range(ndim))

    first = data.draw(st.sampled_from(["N{}C", "NC{}", "GN{}C"])).format("DHW"[-ndim:])
    problem = read_problem(
        f"conv-fwd int8 G=2 N=3 C=5 K=7 input={lengths(7, 30)} filter={lengths(1, 3)} "
        f"pad={lengths(0, 1)} right_pad={lengths(0, 1)} stride={lengths(1, 2)} "
        f"dilation={lengths(1, 2)} layout={first} epilogue=bias_relu"
    )
    assert read_problem(str(problem)) == problem


_WORDS = [*DENOISER_LINE.split(), *str(DENOISER).split(), "-z", "same", "-g", "0", "-1", "#", "="]


@given(st.sampled_from(["conv", "conv-fwd"]), st.lists(st.sampled_from(_WORDS) | st.text()))
def test_any_text_is_read_or_refused(first, words):
    with suppress(InputError):
        assert min(read_problem(" ".join([first, *words])).output) >= 1


@pytest.mark.parametrize("name", ["gfx942", "GFX942:sramecc+:xnack-", "AMD Instinct MI300X"])
def test_a_target_by_any_of_its_names(name):
    assert find_target(name).name == "gfx942"


def test_an_unknown_target_suggests_the_nearest():
    with pytest.raises(InputError, match="did you mean gfx1030"):
        find_target("gxf1030")


@pytest.mark.parametrize(
    "line", ["convfp16 -n {} -F 1 # a name", "GemmTunableOp_Half_TN,tn_64_{}_64,Default,0.1"]
)
def test_of_several_lines_none_is_silently_dropped(line):
    assert read_problem(line.format(8)) != read_problem(line.format(16))
    with pytest.raises(InputError, match="2 lines with a problem"):
        read_problem(f"{line.format(8)}\n{line.format(16)}")
