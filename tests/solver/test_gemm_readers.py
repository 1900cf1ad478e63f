"""Scaled, preshuffled, biased and batched GEMMs, as AITER and the other tools write them."""

from io import StringIO

import pytest

from cktune.solver import InputError, read_problem
from cktune.solver.readers.files import Given, read_lines
from cktune.solver.readers.workload import read_workload

SHAPE = "M=16 N=256 K=384 layout=rcr"
ROWWISE, BLOCK = "scale=rowwise out=bf16", "scale=block out=bf16"
LT = "hipblaslt-bench -m 256 -n 16 -k 384 --transA T"
FP8 = f"{LT} --a_type f8_fnuz_r --b_type f8_fnuz_r --d_type bf16_r"
SCALED = "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_256_16_384_ld_384_384_256"
BIASED = "GemmAndBiasTunableOp_Half_TN,tn_256_16_384_ld_384_384_256"
RUN = "1 1 0 1 16 256 384 -1 -1"
MISS = "[aiter] shape is {}M:16, N:256, K:384{}, not found tuned config in {}, will use default!"
TRACE = (
    "[Trace][rocblaslt_matmul] Adesc=[type=R_{0} rows=384 cols=256 ld=384{2}98304] "
    "Bdesc=[type=R_{0} rows=384 cols=16 ld=384{2}6144] Cdesc=[type=R_16BF rows=256 cols=16 ld=256] "
    "Ddesc=[type=R_16BF rows=256 cols=16 ld=256{2}4096] computeDesc=[computeType=COMPUTE_32F "
    "transA=OP_T transB=OP_N epilogue=EPILOGUE_{1}] alpha=1 beta=0"
)
BATCH = " batch_count=4 batch_stride="


def meant(text):
    dtype, _, rest = text.partition(" ")
    return read_problem(f"gemm {dtype} {SHAPE} {rest}")


def read(text, **options):
    return read_workload(StringIO(text), Given(**options))


def the_problem(text, **options):
    workload = read(text, **options)
    assert not workload.refusals
    (layer,) = workload.layers
    return layer.problem


def table(**cells):
    cells = {"M": 16, "N": 256, "K": 384} | cells
    return f"{','.join(cells)}\n{','.join(map(str, cells.values()))}\n"


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        (f"{LT} --bias_vector --bias_type f16_r --activation_type gelu", "fp16 epilogue=bias_gelu"),
        (f"{LT} --batch_count 4 --stride_a 98304 --stride_d 4096", "fp16 batch=4"),
        (f"{FP8} --scaleA 2 --scaleB 2 --bias_vector", f"fp8 {ROWWISE} epilogue=bias"),
        (f"{FP8} --scaleA --scaleB", f"fp8 {ROWWISE}"),
        (f"{FP8} --scaleA 0 --scaleB 0", "fp8 out=bf16"),
        (TRACE.format("16BF", "RELU_BIAS", BATCH), "bf16 batch=4 epilogue=bias_relu"),
        (
            "rocblas_hgemm_strided_batched,T,N,256,16,384,1,0x1,384,98304,0x2,384,6144,0,0x3,256,"
            "4096,4,atomics_allowed",
            "fp16 batch=4",
        ),
        (f"{SCALED}_rw_1_bias_BFloat16", f"fp8 {ROWWISE} epilogue=bias"),
        (f"{SCALED}_rw_0_bias_None", f"fp8 {ROWWISE}"),
        (f"{BIASED},Default,0.1,- {{ activation: GELU }}", "fp16 epilogue=bias_gelu"),
        (
            "- { function: matmul, M: 256, N: 16, K: 384, transA: t, a_type: f16_r, "
            "activation: None, bias_type: f16_r }",
            "fp16 epilogue=bias",
        ),
        (f"batched_gemm 1 1 {RUN} -1 -1 -1 -1 4", "fp16 batch=4"),
        (f"gemm_universal_batched 1 1 {RUN} -1 6144 -1 -1 4 1", "fp8 out=bf16 batch=4"),
        (f"gemm_multiply_multiply 8 1 {RUN} 0 0 -1", f"int8 {ROWWISE}"),
        (
            f"gemm_multiply_multiply_weight_preshuffle 0 0 {RUN} 0 0 256 1 5 50 0",
            "fp8 scale=rowwise preshuffle=1",
        ),
        (f"gemm_ab_scale 7 1 1 {RUN} -1 2", f"fp8 {BLOCK}"),
        (f"gemm_blockscale_wp 7 1 1 {RUN} -1 5 50 0", f"fp8 {BLOCK} preshuffle=1"),
        (f"gemm_add_fastgelu 1 1 {RUN} 0 -1", "fp16 epilogue=bias_gelu"),
        (MISS.format("", "", "/a4w4_gemm/a8w8_blockscale_tuned_gemm_moe.csv"), f"fp8 {BLOCK}"),
        (
            MISS.format("", "", "a8w8_blockscale_bpreshuffle_tuned_gemm.csv"),
            f"fp8 {BLOCK} preshuffle=1",
        ),
        (
            MISS.format("", ", q_dtype_w:torch.int8", "/x/a8w8_bpreshuffle_tuned_gemm.csv"),
            f"int8 {ROWWISE} preshuffle=1",
        ),
        (MISS.format("", "", "a8w8_tuned_gemm.csv"), f"int8 {ROWWISE}"),
        (MISS.format("B:4, ", "", "CKGEMM"), f"int8 {ROWWISE} batch=4"),
        (MISS.format("B:4, ", " dtype is bf16", "CKGEMM"), "bf16 batch=4"),
        (
            "shape is M:16, N:256, K:384, found padded_M: 32, N:256, K:384 is tuned on cu_num = 80 "
            "in mine.csv , kernel name is a8w8_blockscale_1x128x128_256x16x64x256!",
            f"fp8 {BLOCK}",
        ),
        (
            "[aiter] using torch solution:0 for M=16 N=256 K=384 dtype='torch.float16' bias=True, "
            "scaleAB=False",
            "fp16 epilogue=bias",
        ),
    ],
    ids=lambda text: text[-40:],
)
def test_a_line_means_this_gemm(line, meaning):
    assert read_problem(line) == the_problem(line) == meant(meaning)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{LT} --bias_vector --bias_type f32_r", "bias_dtype=fp32"),
        (f"{LT} --bias_vector --activation_type relu --activation_arg1 0.5", "activation_arg1"),
        (f"{LT} --batch_count 4 --stride_c 4096 --stride_d 8192", "batch_strides"),
        (f"{FP8} --scaleA 3 --scaleB 3", "scale=hipblaslt_block"),
        (f"{LT} --a_type f4_r --b_type f4_r", "dtype=fp4"),
        (TRACE.format("16BF", "GELU_AUX_BIAS", BATCH), "activation=aux_gelu"),
        (TRACE.format("8F_E4M3_FNUZ", "DEFAULT", BATCH), "give --scale"),
        (f"{SCALED}_rw_1_bias_Half", "bias_dtype=fp16"),
        (f"gemm_multiply_multiply 7 1 {RUN} -1 0 -1", "a whole matrix"),
        (f"gemm_multiply_multiply 9 1 {RUN} 0 0 -1", "scale_dtype=fp16"),
        (f"gemm_multiply_multiply 1 1 {RUN} 0 0 -1", "one of 7, 8, 9, 10"),
        (f"gemm_ab_scale 7 1 0 {RUN} -1", "scale=128x128x128"),
        (f"gemm_universal 8 1 {RUN} -1 1", "b_dtype=int4"),
        (f"gemm_universal_batched 0 1 {RUN} -1 -1 0 -1 4 1", "batch_strides"),
        (MISS.format("", "", "CKGEMM or asmGEMM"), "fp4"),
        (MISS.format("", "", "mine.csv"), "give --dtype and --scale"),
        ("[aiter] [fused_moe] using 2stage default for (304, 16)", "MoE"),
    ],
    ids=lambda text: text[-40:],
)
def test_another_computation_is_refused_by_name(line, cause):
    with pytest.raises(InputError, match=cause):
        read_problem(line)


@pytest.mark.parametrize("dtype", [None, "fp16"])
@pytest.mark.parametrize(
    ("text", "name", "meaning"),
    [
        (table(kernelName="a8w8_blockscale_1x128x128_256x16"), "", f"fp8 {BLOCK}"),
        (table(kernelName="a8w8_blockscale_bpreshuffle_1x128"), "", f"fp8 {BLOCK} preshuffle=1"),
        (table(kernelName="a8w8_rowwise_256x16"), "", f"int8 {ROWWISE}"),
        (table(B=4, kernelName="a8w8_batched_rowwise_256"), "", f"int8 {ROWWISE} batch=4"),
        (table(B=4, kernelName="bf16_batched_64x16"), "", "bf16 batch=4"),
        (
            table(q_dtype_w="torch.float8_e4m3fnuz", kernelName="a8w8_bpreshuffle_256"),
            "",
            f"fp8 {ROWWISE} preshuffle=1",
        ),
        (table(q_dtype_w="torch.int8"), "", f"int8 {ROWWISE}"),
        (
            table(dtype="torch.float8_e4m3fn", outdtype="torch.half", scaleAB=True, bias=True),
            "bf16_untuned_gemm.csv",
            "fp8 scale=rowwise epilogue=bias",
        ),
        (table(), "a8w8_blockscale_untuned_gemm_mine.csv", f"fp8 {BLOCK}"),
        (table(B=4), "a8w8_untuned_batched_gemm.csv", f"int8 {ROWWISE} batch=4"),
        (table(kernelName="other_f8_bf16"), "a8w8_blockscale_tuned_gemm.csv", f"fp8 {BLOCK}"),
        (table(kernelName=""), "a8w8_bpreshuffle_tuned_gemm.csv", f"fp8 {ROWWISE} preshuffle=1"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_row_of_aiter_needs_no_dtype_and_stays_scaled_with_one(text, name, meaning, dtype):
    assert the_problem(text, dtype=dtype, file_name=name) == meant(meaning)


def test_options_say_what_a_table_leaves_open(tmp_path):
    blocks = the_problem(table(), dtype="fp8", scale="block", preshuffle=True)
    assert blocks == meant(f"fp8 {BLOCK} preshuffle=1")
    assert the_problem(table(kernelName="a8w8_rowwise"), dtype="fp8") == meant(f"fp8 {ROWWISE}")
    assert "give --scale" in read(table(kernelName="mine"), dtype="fp8").refusals[0].reason
    path = tmp_path / "a8w8_untuned_gemm.csv"
    path.write_text(table())
    with path.open() as stream:
        assert read_workload(stream, Given(scale="none")).layers[0].problem.scale == "rowwise"


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        (f"{SCALED}_rw_0_bias_None", {}, "repeat it for each row"),
        (f"{FP8} --scaleA 2 --scaleB 1", {}, "repeat it for each row"),
        (table(kernelName="a8w8_rowwise", outdtype="half"), {}, "taken as int8"),
        (table(kernelName="a8w8_blockscale"), {}, "output is taken as bf16"),
        (table(), {"dtype": "fp8"}, "names no scales"),
        (f"{SCALED}_rw_1_bias_None", {}, None),
    ],
)
def test_an_assumption_is_noted(text, options, note):
    assert [note in each.reason for each in read(text, **options).notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("token,model_dim,inter_dim,expert\n16,256,384,8", "", "MoE"),
        (table(kernelName="_ZN5aiter9f4gemm_bf16_per1x32"), "", "fp4"),
        (table(), "a4w4_blockscale_untuned_gemm.csv", "fp4"),
        (table(q_dtype_w=""), "", "q_dtype_w is empty"),
    ],
)
def test_each_row_that_stays_out_is_refused_by_name(text, name, cause):
    _, row = read_lines(StringIO(text), Given(dtype="fp8", file_name=name))
    assert cause in row.error
