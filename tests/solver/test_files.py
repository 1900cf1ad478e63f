"""The other tools' lines, and whole files of them."""

import tracemalloc
from contextlib import suppress
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cktune.solver import CktuneError, InputError, NotFoundError, read_problem
from cktune.solver.readers.files import Given, read_lines
from cktune.solver.readers.workload import gather, read_workload

CONV = "G=2 N=3 C=8 K=24 input=20x31 filter=3x5 pad=1x2 stride=2x1"
FIRST = "layout=NCHW"
TAIL = "2 2 3 24 8 3 5 20 31 2 1 1 1 1 2 1 2"
LOGGED = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver "
TRANSPOSED = "convfp16 -n 1 -c 16 -H 5 -W 6 -k 8 -y 3 -x 3 -u 2 -v 2 -p 1 -q 1 -Y 1 -m trans -g 2"
UPSAMPLED = f"fp16 G=2 K=8 input=10x11 filter=3 pad=1 stride=2 {FIRST}"
LT = "hipblaslt-bench -m 48 -n 16 -k 80"
MEANINGS = {
    f"ckProfiler grouped_conv_fwd 2 1 0 1 1 0 1 {TAIL}": f"conv-fwd bf16 {CONV}",
    f"grouped_conv_fwd 1 0 1 1 0 1 {TAIL}": f"conv-fwd fp16 {CONV} layout=GNHWC",
    f"conv_fwd 0 0 1 1 0 1 {TAIL} 2>&1 | tee log": f"conv-fwd fp32 {CONV} {FIRST}",
    f"grouped_conv_bwd_data 1 1 1 1 0 1 {TAIL}": f"conv-bwd-data fp16 {CONV}",
    f"grouped_conv_bwd_data 1 3 1 1 0 1 {TAIL} 2": f"conv-bwd-data fp16 {CONV} {FIRST}",
    f"grouped_conv_bwd_weight 5 2 1 1 0 1 {TAIL} all": f"conv-bwd-weight bf16 {CONV}",
    "./ckProfiler conv_fwd_bias_relu 1 1 1 1 1 1 0 1 3 24 8 3 5 20 31 2 1 1 1 1 2 0 0": (
        "conv-fwd fp16 N=3 C=8 K=24 input=20x31 filter=3x5 pad=1x2 right_pad=0 stride=2x1 "
        "epilogue=bias_relu"
    ),
    "ckProfiler gemm 1 2 1 1 0 5 16 48 80 -1 64 -1": (
        "gemm fp16 M=16 N=48 K=80 layout=crr stride_b=64"
    ),
    "gemm_universal 7 1 1 1 0 1 16 44 80 -1 -1 -1 2": "gemm fp8 M=16 N=44 K=80 layout=rcr out=bf16",
    "16-20-31-3x5-48-10-31-3-1x2-2x1-1x1-0-NHWC-NHWC-NHWC-BF16-F_g2=A:1,0,B": (
        f"conv-fwd bf16 {CONV}"
    ),
    "48-10-31-3x5-16-20-31-3-1x2-2x1-1x1-0-NCHW-FP32-W_g2": f"conv-bwd-weight fp32 {CONV} {FIRST}",
    "2x16x20x31x1x3x5x1x48x3x1x2x0x2x1x0x1x1x0x0x2xNHWCxFP16xF=A:1": f"conv-fwd fp16 {CONV}",
    "3x4x6x7x5x3x1x2x8x1x0x0x0x1x1x1x1x1x1x0x1xNDHWCxFP16xB": (
        "conv-bwd-data fp16 C=8 K=4 input=6x8x7 filter=2x3x1"
    ),
    f"{TRANSPOSED} -F 1": f"conv-bwd-data {UPSAMPLED} C=4",
    f"{TRANSPOSED} -F 2": f"conv-fwd {UPSAMPLED} C=4",
    f"{LOGGED}{TRANSPOSED} -F 4": f"conv-bwd-weight {UPSAMPLED} C=8",
    LT: "gemm fp16 M=16 N=48 K=80",
    f"{LT} --transA T --lda 96 --ldd 64 --bias_type f32_r --solution_index -4": (
        "gemm fp16 M=16 N=48 K=80 layout=rcr stride_b=96 stride_c=64"
    ),
    f"{LT} --bias_vector --transB T --activation_type relu --scaleA 0 --d_type f32_r": (
        "gemm fp16 M=16 N=48 K=80 layout=crr out=fp32 epilogue=bias_relu"
    ),
    "./rocblas-bench -f gemm -m 48 -n 16 -k 80 --transposeA T --lda 1 --batch_count 7": (
        "gemm fp32 M=16 N=48 K=80 layout=rcr"
    ),
    "rocblas-bench -f gemm_strided_batched_ex -r h -m 48 -n 16 -k 80 --stride_a 3840 "
    "--stride_b 1280 --batch_count 7 --compute_type f32_r": "gemm fp16 M=16 N=48 K=80 batch=7",
    "GemmTunableOp_BFloat16_TN,tn_48_16_80,Gemm_Hipblaslt_7,0.01": (
        "gemm bf16 M=16 N=48 K=80 layout=rcr"
    ),
    "GemmStridedBatchedTunableOp_float_NT,nt_48_16_80_B_7_ld_64_32_56": (
        "gemm fp32 M=16 N=48 K=80 layout=crr stride_a=32 stride_b=64 stride_c=56 batch=7"
    ),
    "GemmAndBiasTunableOp_Half_NN,nn_48_16_80_ld_48_80_48": (
        "gemm fp16 M=16 N=48 K=80 epilogue=bias"
    ),
}
TABLE = "M,N,K,bias,dtype,outdtype\n16, 48, 80,True,torch.bfloat16,torch.float32\t\n"


def read(text, **given):
    return read_workload(StringIO(text, newline=None), Given(**given))


def problems(text, **given):
    workload = read(text, **given)
    assert not workload.refusals
    return [layer.problem for layer in workload.layers]


@pytest.mark.parametrize("line", MEANINGS)
def test_a_line_means_the_same_alone_and_in_a_file(line):
    meaning = read_problem(MEANINGS[line])
    assert read_problem(line) == meaning
    assert problems(f"\ufeffMy network\r\n\r\n  {line} \r\n") == [meaning]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ckProfiler gemm_add_silu 1 1 1 1 0 1 8 8 8 8 8 8 8", "does not read .*gemm_add_silu"),
        ("ckProfiler gemm 1 1 1 1 0 1 8 8", "these 8 numbers"),
        ("ckProfiler gemm 1 4 1 1 0 1 8 8 8 -1 -1 -1", "layout is 4"),
        ("ckProfiler gemm 1 0 1 1 0 1 8 8 8 4 -1 -1", "stride_a is 4"),
        ("gemm_universal 8 1 1 1 0 1 8 8 8 -1 -1 -1 1", "b_dtype=int4"),
        (f"grouped_conv_bwd_data 3 1 1 1 0 1 {TAIL}", "compute_dtype=tf32"),
        ("16-20-31-3x5-48-11-31-3-1x2-2x1-1x1-0-NCHW-FP16-F", "output is 11x31, .* give 10x31"),
        ("16-20-31-3x5-48-10-31-3-1x2", "not a whole find-db key"),
        ("8-4-4-1x1-8-4-4-1-0x0-1x1-1x1-0-NCHW-INT8INT8INT32-F", "out_dtype=int32"),
        ("8-4-4-1x1-8-4-4-1-0x0-1x1-1x1-0-NCHW-FP16-F_ciFP8", "casts=cifp8"),
        ("2x16x20x31x1x3x5x1x48x3x1x2x0x2x1x0x1x1x0x0x2xNHWCxFP16xB", "input's size"),
        (f"{LOGGED}bnorm -n 4 -c 8", "'bnorm' is not a convolution"),
        ("MIOpenDriver convfp16 -n 1 -h 8 -f 1", "letter case"),
        (f"{LT} --beta 1.0", "beta=1.0"),
        (f"{LT} --alpha two", "takes a number"),
        (f"{LT} --a_type f6_r", "b_dtype=fp6"),
        (f"{LT} -r f32_r --compute_type xf32_r", "compute_dtype=tf32"),
        (f"{LT} --activation_type gelu", "activation=gelu"),
        (f"{LT} --scaleD", "output_scale"),
        (f"{LT} --batch_count 2 --stride_a 0", "batch_strides"),
        (f"{LT} --grouped_gemm -m 96", "grouped GEMM"),
        ("rocblas-bench -f axpy -r f32_r -n 8", "'axpy', which is no GEMM"),
        ("rocblas-bench -f gemm -m 8 --ldc --beta 0", "--ldc has no value"),
        ("rocblas-bench -f gemm -r d -m 8 -n 8 -k 8", "dtype=fp64"),
        ("GemmTunableOp_tf32_TN,tn_8_8_8", "dtype=tf32"),
        ("GemmTunableOp_Half_TN,nn_8_8_8", "the op says tn"),
        ("ScaledGemmTunableOp_Float4_e2m1fn_x2_Float8_e4m3fn_Half_TN,tn_8_8_8", "b_dtype=fp4"),
    ],
)
def test_a_line_that_cannot_be_tuned_says_why_and_the_rest_go_on(line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_problem(line)
    workload = read(f"{line}\n{LT}\n{line}\n")
    assert [layer.line for layer in workload.layers] == [2]
    assert list(map(str, workload.refusals)) == [f"line 1 and 1 more: {refusal.value}"]


def test_repeats_become_weights_and_comments_names():
    line = "convfp16 -n 1 -c 8 -k 8"
    workload = read(
        f"# {LOGGED}{line}\n17 {LOGGED}{line} -F 1  # enc.bias, bias-relu\nconverting weights\n"
        f"\x1b[32mMIOpenDriver.exe {line} \\\n\n  -F 1 -t 1\x1b[0m # dec bias_relu\n{line} -F 6\n"
    )
    found = [(x.line, x.weight, x.names, x.problem.op, x.problem.epilogue) for x in workload.layers]
    assert found == [
        (2, 2, ("enc.bias", "dec"), "conv-fwd", "bias_relu"),
        (7, 1, (), "conv-bwd-data", "none"),
        (7, 1, (), "conv-bwd-weight", "none"),
    ]
    assert (workload.refusals, workload.ignored) == ((), 1)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").upper(),
        TABLE.replace("outdtype", "Out Dtype"),
        "| M | N | K | bias | dtype | outdtype |\n|--|--|--|:-:|--|--|\n|16|48|80|1|bf16|fp32|\n",
        TABLE.replace(",", "\t").replace("16,", "16.0,"),
        f"Shapes of the model,,\n,,\n{TABLE},,,\n".replace("\n", "\r\n"),
        'cu_num,"dtype",OutDtype, K ,n,m,bias,name\n80,bfloat16,float,80.0,48,16,1,"a,b"\n',
    ],
)
def test_a_table_as_people_save_it(text):
    assert problems(text) == [read_problem("gemm bf16 M=16 N=48 K=80 layout=rcr out=fp32 # bias")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("M,N,K\n1,024,8,8", "has 4 cells"),
        ("M;N;K\n1.000;8;8", "M takes a whole number"),
        ("M,N,K\n#N/A,8,8", "M takes a whole number"),
        ("M,N,K\n0,8,8", "M is 0"),
        ("M,N,K,bias\n8,8,8,maybe", "True or False"),
        ("M,N,K,dtype\n8,8,8", "cut short"),
        ("layout,M,N,K\nrrr,8,8,8", "neither AITER's"),
        ("M,N,K,m\n8,8,8,8", "two columns"),
        (f"{LT} {'-v ' * 5000}", "longer than the limit"),
        (f"{'.' * 30_000} {LT}", "longer than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_row_that_could_be_misread_is_refused(text, cause):
    workload = read(text, dtype="fp16")
    assert not workload.layers
    assert [cause in refusal.reason for refusal in workload.refusals] == [True]


def test_what_a_file_leaves_open_is_null_until_it_is_given():
    text = 'Sizes:\n{"problems": [\n{"M": 16, "N": 48, "K": 80},\n\n{"M": 16}]}'
    first, second = read_lines(StringIO(text), Given())
    fields = first.readings[0].to_json()
    assert (first.number, fields["N"], fields["dtype"], fields["a_layout"]) == (3, 48, None, None)
    assert "give --dtype and --layout" in fields["cannot_tune"]
    assert (second.number, second.error[:17]) == (5, "a problem is like")
    (layer,) = read(text, dtype="int8", layout="crr").layers
    assert layer.problem == read_problem("gemm int8 M=16 N=48 K=80 layout=crr")


def test_what_is_given_never_overrules_the_file():
    assert problems(TABLE + LT, dtype="int8", layout="ccr") == problems(TABLE + LT)
    assert "two epilogues" in read(TABLE, epilogue="bias_relu").refusals[0].reason


def test_a_file_of_another_kind_is_named():
    with pytest.raises(NotFoundError, match="search space"):
        read('{"tile_config": {"tile_m": {"values": [64]}}}')
    with pytest.raises(InputError, match=r"JSON is broken.*line 2"):
        read('{"problems": [\n{"M": 1,}]}')
    with pytest.raises(InputError, match="UTF-16"):
        read(LT.encode("utf-16").decode(errors="replace"))


def test_memory_does_not_grow_with_the_log():
    def peak(count):
        log = StringIO(
            "".join(f"{i} {LOGGED}conv -n {1 + i % 9} -F 0\nstep {i}\n" for i in range(count))
        )
        tracemalloc.start()
        workload = read_workload(log)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sum(layer.weight for layer in workload.layers) == 3 * count
        return most

    assert peak(12_000) < peak(2000) + 50_000


@given(st.data(), st.sampled_from([*MEANINGS, TABLE, '{"problems": [{"M": 1, "N": 2, "K": 3}]}']))
def test_a_damaged_file_is_read_or_refused(data, text):
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        scrap = data.draw(st.text('0129-x_, "\\\n#=.T', max_size=3) | st.text(max_size=2))
        text = text[:at] + scrap + text[at + data.draw(st.integers(0, 4)) :]
    with suppress(CktuneError):
        for layer in gather(read_lines(StringIO(text, newline=None), Given())).layers:
            assert read_problem(str(layer.problem)) == layer.problem
