"""Logs as programs leave them: prefixes, cuts, several commands on a line, comments and weights."""

from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cktune.solver import read_problem
from cktune.solver.readers import read_directions
from cktune.solver.readers.files import Given, read_lines
from cktune.solver.readers.workload import read_workload

GEMM = "gemm fp16 M=16 N=48 K=80 layout=rcr"
CONV = "conv-fwd fp16 N=2 C=8 K=24 input=20x31 filter=3 pad=1 layout=NCHW"
FLAGS = "convfp16 -n 2 -c 8 -H 20 -W 31 -k 24 -y 3 -x 3 -p 1 -q 1 -m conv -g 1 -F 1 -t 1"
MIOPEN = f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver {FLAGS}"
ROCBLAS = (
    "./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 48 -n 16 -k 80 --alpha 1 "
    "--a_type f16_r --lda 80 --b_type f16_r --ldb 80 --beta 0 --c_type f16_r --ldc 48 "
    "--d_type f16_r --ldd 48 --compute_type f32_r --algo 0"
)
HIPBLASLT = (
    "hipblaslt-bench --api_method c -m 48 -n 16 -k 80 --lda 80 --ldb 80 --transA T --transB N "
    "--a_type f16_r --b_type f16_r --d_type f16_r --compute_type f32_r"
)
ROCBLAS_TRACE = (
    "rocblas_gemm_ex,T,N,48,16,80,1,0x10,f16_r,80,0x20,f16_r,80,0,0x30,f16_r,48,0x30,f16_r,48,"
    "f32_r,0,0,none,atomics_allowed"
)
LT_TRACE = (
    "[2026-02-03 04:05:06][HIPBLASLT][9][Trace][rocblaslt_matmul] A=0x10 Adesc=[type=R_16F "
    "rows=80 cols=48 ld=80] B=0x20 Bdesc=[type=R_16F rows=80 cols=16 ld=80] C=0x30 "
    "Cdesc=[type=R_16F rows=48 cols=16 ld=48] D=0x30 Ddesc=[type=R_16F rows=48 cols=16 ld=48] "
    "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transA=OP_T transB=OP_N "
    "epilogue=EPILOGUE_DEFAULT biasPointer=0x0] workSpace=0 alpha=1 beta=0 stream=0"
)
PROFILE = (
    "- { function: matmul, M: 48, N: 16, K: 80, alpha: 1.000000, transA: T, transB: N, "
    "scaleA: 0, bias_vector: false, a_type: f16_r, b_type: f16_r, d_type: f16_r, "
    "bias_type: f32_r, compute_type: c_f32_r, activation_type: none, call_count: 1 }"
)
TUNABLE = "GemmTunableOp_Half_TN,tn_48_16_80_ld_80_80_48"
AITER = (
    "[aiter] shape is M:16, N:48, K:80 dtype='torch.float16' otype='torch.float16' bias=False, "
    "scaleAB=False, not found tuned config in /x/bf16_tuned_gemm.csv, will use default config!"
)
LINES = {MIOPEN: CONV, f"./bin/MIOpenDriver {FLAGS}": CONV, FLAGS: CONV, CONV: CONV}
LINES |= dict.fromkeys(
    (
        *(GEMM, ROCBLAS, HIPBLASLT, ROCBLAS_TRACE, LT_TRACE, PROFILE, TUNABLE, AITER),
        "/opt/rocm/bin/ck-profiler gemm 1 1 1 1 0 1 16 48 80 -1 -1 -1",
        "gemm 1 1 1 1 0 1 16 48 80 -1 -1 -1",
        "./benchmark_gemm_fp16_rcr -m=16 -n=48 -k=80",
        "- {M: 48, N: 16, K: 80, rocblas_function: \"rocblas_hgemm\", transA: 'T', transB: 'N'}",
        "rocblas_hgemm,T,N,48,16,80,1,0x10,80,0x20,80,0,0x30,48,atomics_allowed",
        "finding fastest for GemmTunableOp_Half_TN(tn_48_16_80_ld_80_80_48) out of 9 candidates",
    ),
    GEMM,
)
PREFIXES = ["", "[rank3]: ", "[worker #3] ", "#12 3.456 ", "Step #2: ", "/ # ", "(é pid=4) ", "$ "]


def read(text, **options):
    return read_workload(StringIO(text, newline=None), Given(**options))


def weights(text, **options):
    workload = read(text, **options)
    assert not workload.refusals
    return {layer.problem: layer.weight for layer in workload.layers}


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:40])
def test_no_prefix_hides_a_line_and_a_comment_does(line):
    log = "".join(f"{prefix}{line}\n" for prefix in PREFIXES) + f"# {line}\n  #{line}\n"
    found = [(x.number, x.error, *(y.problem for y in x.readings)) for x in lines_of(log)]
    meaning = read_problem(LINES[line])
    assert found == [(number, "", meaning) for number in range(1, len(PREFIXES) + 1)]


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:40])
def test_a_line_copied_from_a_web_page_reads_alike(line):
    assert weights(line.replace(" ", "\xa0")) == {read_problem(LINES[line]): 1}


def lines_of(text):
    return list(read_lines(StringIO(text), Given()))


@given(
    st.lists(st.sampled_from(list(LINES)), min_size=2, max_size=3),
    st.sampled_from([" && ", "; ", " 2>&1 | tee log; ", " "]),
)
def test_each_command_of_a_line_is_read_by_itself(commands, between):
    if between == " ":  # two processes write to one log, where every line names its tool
        commands = [x for x in commands if x in (MIOPEN, ROCBLAS, HIPBLASLT, LT_TRACE, TUNABLE)]
    found = [(x.error, *(y.problem for y in x.readings)) for x in lines_of(between.join(commands))]
    assert found == [("", read_problem(LINES[command])) for command in commands]


def test_a_cut_line_does_not_spoil_the_one_that_runs_into_it():
    cut, whole = lines_of(MIOPEN[: MIOPEN.index("4 -y")] + MIOPEN)
    assert ("cut short" in cut.error, whole.readings[0].problem) == (True, read_problem(CONV))


@pytest.mark.parametrize("flags", ["-m conv", "--mode conv", "-S ConvDirectNaiveConvFwd"])
def test_a_flags_value_starts_no_command(flags):
    line = f"MIOpenDriver {FLAGS.replace('-n', f'{flags} -n')}"
    assert read_problem(line) == read_problem(CONV)
    assert len(read_directions(f"{line}; conv -F 1")) == 2


def test_a_comment_is_about_the_last_command():
    line = f"{GEMM}; {CONV} # stem bias"
    assert [x.epilogue for x in read_directions(line)] == ["none", "bias"]
    assert [(x.names, x.problem.epilogue) for x in read(line).layers] == [
        ((), "none"),
        (("stem",), "bias"),
    ]


@pytest.mark.parametrize(
    ("line", "after"),
    [
        (MIOPEN, "[LogCmdConvolution]"),
        (HIPBLASLT, "--api_method"),
        (ROCBLAS, "--alpha"),
        (ROCBLAS_TRACE, "_ex,T"),
        (LT_TRACE, "_matmul]"),
        (PROFILE, "matmul"),
        (AITER, "M:"),
    ],
    ids=lambda text: text[:20],
)
def test_a_line_that_is_cut_anywhere_is_refused_or_still_right(line, after):
    for end in range(line.index(after) + len(after), len(line)):
        workload = read(line[:end])
        found = [layer.problem for layer in workload.layers]
        assert found == ([] if workload.refusals else [read_problem(LINES[line])]), line[:end]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("./bin/MIOpenDriver", "none of that program's arguments"),
        ("rocblas-bench $ARGS", "none of that program's arguments"),
        ("ckProfiler gemm", "none of that program's arguments"),
        ("MIOpenDriver pool", "not a convolution"),
        ("hipblaslt-bench -m 48 -n 1", "ends before -k"),
        ("rocblas-bench -f gemm -r f16_r --transposeA T", "cut short"),
        ("GemmStridedBatchedTunableOp_Half_TN,tn_48_16_8", "cut short"),
        ("OtherTunableOp_Half_TN,tn_8_8_8", "none of TunableOp's GEMMs"),
        ("rocblas_saxpy,8,1,0x10,1,0x20,1", "no GEMM"),
        ("rocblas_set_math_mode,1,atomics_allowed", "TF32"),
        ('- { rocblas_function: "rocblas_sgemv", M: 8, N: 8 }', "no GEMM"),
        ("- { function: matmul, M: 8, N: 8 }", "has no K"),
        ("- function: matmul", "is one line"),
        ("T,N,0,1,48,16,80,1", "no header"),
        ("M,N,alpha,lda,rocblas-Gflops,us\n8,8,1,8,2.5,9", "no GEMM"),
        (LT_TRACE.replace("rows=80 cols=16", "rows=81 cols=16"), "do not fit"),
        (ROCBLAS.replace("f16_r", "f32_r") + " --math_mode 1", "compute_dtype=tf32"),
        (LT_TRACE.replace("16F", "32F").replace("E_32F", "E_32XF"), "compute_dtype=tf32"),
        ("GemmTunableOp_Half_TN,tn_48_16_80_ld_80_80_1", "stride_c is 1"),
    ],
    ids=lambda text: text[:30],
)
def test_a_known_tools_line_is_refused_with_its_cause(line, cause):
    workload = read(line)
    assert (workload.layers, [cause in x.reason for x in workload.refusals]) == ((), [True])


@pytest.mark.parametrize(
    "line",
    [
        *("conv", "convfp16", "gemm", "conv -> relu", "convert -resize 50 a.png"),
        "python bench.py conv -n 5",
        "-q 1 -m conv -g 1 -F 1 -t 1 -S 7",
        "gemm took 3 ms, and loss = 0.5",
        "set -e # for MIOpenDriver",
        "tail /build/ckProfiler/log ckProfiler.log",
        "Validator,ROCBLAS_VERSION,4.4.0",
        "reading tuning results from tunableop_results0.csv",
        "rocblas_set_stream,0x10,atomics_allowed",
        "MIOpen(HIP): Info2 [GetRecord] Looking for 8-4-4-1x1-8-4-4-1-0x0-1x1-1x1-0-NCHW-FP16-F",
    ],
)
def test_other_output_is_no_problem(line):
    workload = read(line)
    assert (workload.layers, workload.refusals, workload.ignored) == ((), (), 1)


@pytest.mark.parametrize(
    ("comment", "name", "epilogue"),
    [
        ("enc_conv0 bias_relu", "enc_conv0", "bias_relu"),
        ("bias", "", "bias"),
        ("head: Bias+ReLU", "head", "bias_relu"),
        ("layer 3 (bias)", "layer 3", "bias"),
        ("bias_relu conv1", "conv1", "bias_relu"),
        ("the head has no padding, epilogue=bias", "the head has no padding", "bias"),
        *(
            (prose, prose, "none")
            for prose in (
                *("no bias", "head, no bias", "w/o bias", "conv2 bias=False", "bias: off"),
                *("bias: None", "bias?", "TODO add bias", "dropped bias_relu", "conv1 bias relu"),
                *("bias is folded into the norm", "the next layer holds our bias", "isn't bias"),
            )
        ),
    ],
)
def test_only_a_label_sets_an_epilogue(comment, name, epilogue):
    (line,) = lines_of(f"{CONV} # {comment}")
    assert (line.name, line.readings[0].problem.epilogue) == (name, epilogue)


def test_prose_that_names_an_epilogue_gets_a_note():
    assert "sets no epilogue" in read(f"{CONV} # we want a bias here").notes[0].reason


def test_a_weight_is_the_number_of_calls_and_at_least_one():
    find = MIOPEN.replace("LogCmd", "LogCmdFind")
    assert [x.readings[0].to_json()["call"] for x in lines_of(f"{find}\n{MIOPEN}")] == [False, True]
    assert weights(f"{find}\n{find}") == {read_problem(CONV): 1}
    assert weights(f"{find}\n{MIOPEN}\n{MIOPEN}") == {read_problem(CONV): 2}
    tuning = "├──found better id=3 GemmTunableOp_Half_TN(tn_48_16_80_ld_80_80_48)\n"
    assert weights(5 * tuning + 2 * f"ResultEntry found for {TUNABLE}\n") == {read_problem(GEMM): 2}
    profile = PROFILE.replace("call_count: 1", "call_count: 700")
    assert weights(f"{profile}\n{profile}") == {read_problem(GEMM): 1400}


def test_a_call_in_several_kinds_of_log_counts_once():
    log = 3 * f"{ROCBLAS_TRACE}\n{ROCBLAS}\n" + PROFILE.replace("call_count: 1", "call_count: 3")
    assert weights(log) == {read_problem(GEMM): 3}
    assert weights(f"{TUNABLE},Gemm_Rocblas_7,0.01,{PROFILE}") == {read_problem(GEMM): 1}


def test_a_benchs_results_are_read_among_its_other_output():
    output = (
        "Is supported 1 / Total solutions: 1\n"
        "[0]:transA,transB,batch_count,m,n,k,lda,beta,d_type,bias_vector,hipblaslt-Gflops,us\n"
        "    T,N,1,48,16,80,80,0,f16_r,0,9.5,1.5\n    --Solution index: 7\n"
        "with 9 GB memory, max. SCLK 2100 MHz, max. MCLK 1300 MHz\n"
        "transA,transB,M,N,K,alpha,lda,beta,ldb,ldc,rocblas-Gflops,us\nN,T,48,16,80,1,48,0,16,48,9,1"
    )
    assert "give --dtype" in read(output).refusals[0].reason
    assert list(map(str, weights(output, dtype="bf16"))) == [
        GEMM,
        "gemm bf16 M=16 N=48 K=80 layout=crr",
    ]


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("GemmTunableOp_Half_TN,tn_48_1_80_ld_80_1_1", "M=1 N=48 K=80 layout=rcr"),
        ("GemmTunableOp_Half_NT,nt_48_16_1_ld_1_1_48", "M=16 N=48 K=1 layout=crr"),
        ("ckProfiler gemm 1 1 1 1 0 1 16 1 80 80 1 1", "M=16 N=1 K=80 layout=rcr"),
        (
            "hipblaslt-bench -m 48 -n 1 -k 80 --ldb 1 --stride_b 96 --batch_count 2",
            "M=1 N=48 K=80 stride_a=96 batch=2",
        ),
    ],
)
def test_a_single_row_has_any_leading_dimension(line, meaning):
    assert read_problem(line) == read_problem(f"gemm fp16 {meaning}")


@pytest.mark.parametrize(
    ("line", "layout"),
    [
        ("conv -y 1 -x 1 -I NHWC -O NHWC -F 1", "NHWGC_GKYXC_NHWGK"),
        ("conv -c 8 -k 8 -g 8 -I NHWC -O NHWC -F 2", "NHWGC_GKYXC_NHWGK"),
        ("conv -y 1 -x 1 -f NHWC -F 1", "NGCHW_GKCYX_NGKHW"),
        ("conv -c 1 -O NHWC -F 1", "NHWGC_GKYXC_NHWGK"),
        ("conv -H 3 -W 3 -I NHWC -f NHWC -F 1", "NHWGC_GKYXC_NHWGK"),
        ("8-4-4-1x1-8-4-4-1-0x0-1x1-1x1-0-NHWC-NCHW-NHWC-FP16-W", "NHWGC_GKYXC_NHWGK"),
        ("conv -y 1 -x 1 -F 1", "NGCHW_GKCYX_NGKHW"),
        ("conv -I NHWC -O NHWC -F 1", "NHWGC_GKCYX_NHWGK"),
        ("conv -y 1 -x 1 -I NHWC -F 1", "NHWGC_GKCYX_NGKHW"),
    ],
)
def test_a_tensor_that_is_the_same_memory_either_way_follows_the_others(line, layout):
    assert read_problem(line).layout == layout
