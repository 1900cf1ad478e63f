"""One real build and run for each device op, and CK's own tables against the model."""

import re
import subprocess
from unittest import mock

import pytest
from machine_code import machine_code

from cktune.codegen import header, read_instance, read_instances
from cktune.hip.executor import LocalExecutor
from cktune.hip.results import Backend
from cktune.service.tuning.verify import prove
from cktune.solver import find_target, read_problem, solve
from cktune.solver.model.accuracy import split_error
from cktune.solver.ops import FAMILIES
from cktune.solver.readers.tools.tile_config import read_tile_space
from samples import arch_of, broken

pytestmark = pytest.mark.compiles

_DL = {"BlockSize": 16, "MPerBlock": 16, "NPerBlock": 8, "K0PerBlock": 2}
_TILE = {"MPerBlock": 32, "NPerBlock": 32, "KPerBlock": 32}
_K0 = {"MPerBlock": 32, "NPerBlock": 32, "K0PerBlock": 4}
_V1 = _TILE | {"BlkGemmPipelineVer": "v1"}
_LONG = _V1 | {"MPerBlock": 16, "KPerBlock": 128}
_SCALED = "gemm fp8 M=19 N=160 K=384 layout=rcr out=bf16 scale={}".format
_CK_TILE = {"tile_m": 32, "tile_n": 32, "tile_k": 64, "pipeline": "compv3", "persistent": 1}
_FUSED = {f"Gemm{axis}PerBlock": 16 for axis in ("0M", "0N", "0K", "1N")}
_CONV, _GEMM = "conv-fwd {} filter=3 pad=1".format, "gemm {} M=40 N=56 K=168".format
_DATA, _WEIGHT = (f"conv-bwd-{x} {{}} filter=3 pad=1".format for x in ("data", "weight"))
# Between them they have every type, layout, epilogue and generation of matrix instruction but one.
CASES = {
    "fwd-dl": ("gfx906", _CONV("fp32 G=2 C=3 K=5 input=4x5x6 layout=GNDHWC epilogue=bias"), _DL),
    "fwd-wmma": ("gfx1201", _CONV("int8 G=2 C=16 K=6 input=40 epilogue=residual_relu"), _TILE),
    "fwd-xdl": (
        "gfx950",
        _CONV("fp16 G=8 C=1 K=1 input=5x7 weight=fp8 out=fp8"),
        _TILE | {"NumGroupsToMerge": 4},
    ),
    "fwd-xdl-v3": ("gfx942", _CONV("bf16 C=8 K=40 input=6x8 layout=NCHW epilogue=bias_relu"), _V1),
    "fwd-xdl-large": ("gfx908", _CONV("fp32 N=2 C=12 K=36 input=5x7"), _TILE),
    "fwd-xdl-large-nchw": (
        "gfx942",
        _CONV("fp16 G=2 N=3 C=4 K=6 input=3x5x7 layout=NCDHW epilogue=bias_relu"),
        _TILE,
    ),
    "data-wmma": ("gfx1100", _DATA("fp16 G=2 C=6 K=16 input=5x6 stride=2 epilogue=bias"), _K0),
    "data-xdl": ("gfx942", _DATA("fp16 G=32 N=4 C=192 K=192 input=28x28"), _TILE),  # CK 824
    "data-xdl-large": ("gfx942", _DATA("fp32 N=2 C=4 K=6 input=9x5 stride=2 layout=NCHW"), _TILE),
    "weight-dl": ("gfx1030", _WEIGHT("fp32 N=3 C=3 K=5 input=11 stride=2"), _DL),
    "weight-wmma": ("gfx1201", _WEIGHT("fp16 C=2 K=70 input=3x4x9"), _K0),
    "weight-xdl": (
        "gfx942",
        _WEIGHT("fp16 N=2 C=4 K=36 input=9x9 compute=bf8_fp8"),
        _K0 | {"KBatch": 2},
    ),
    "weight-xdl-two-stage": (
        "gfx942",
        _WEIGHT("bf16 G=2 N=2 C=3 K=40 input=33x33 stride=2"),
        _V1 | {"KBatch": 8},
    ),
    "weight-xdl-large": ("gfx942", _WEIGHT("fp16 N=2 C=4 K=6 input=9x5 layout=NCHW"), _V1),
    "gemm-dl": ("gfx1030", _GEMM("int8 layout=crr"), _DL),
    "gemm-wmma": ("gfx1100", _GEMM("fp16 layout=rcr stride_a=176 stride_c=64"), _TILE),
    "gemm-wmma-v3": ("gfx1151", _GEMM("bf16 layout=ccr"), _V1),
    "gemm-xdl": ("gfx1201", _GEMM("fp16 layout=rrr"), _TILE),
    "gemm-xdl-v3": ("gfx942", _GEMM("fp16 layout=rcr"), _V1 | {"KBatch": 2}),
    "gemm-tile": ("gfx942", "gemm fp8 M=40 N=48 K=240 layout=rrr", _CK_TILE | {"KBatch": 2}),
    "gemm-wmma-v3-multi-d": ("gfx1201", _GEMM("fp8 b=bf8 layout=rrr epilogue=residual_relu"), _V1),
    "gemm-xdl-multi-d": ("gfx90a", _GEMM("bf16 b=int8 layout=rcr epilogue=bias_gelu"), _TILE),
    "gemm-xdl-v3-multi-d": ("gfx950", _SCALED("rowwise epilogue=bias"), _LONG),
    "gemm-batched": ("gfx942", _SCALED("rowwise batch=3").replace("fp8", "int8"), _LONG),
    "gemm-preshuffle": ("gfx1201", _SCALED("rowwise preshuffle=1"), _LONG),
    "gemm-block-scale": ("gfx942", _SCALED("block"), _LONG),
    "gemm-block-scale-preshuffle": ("gfx950", _SCALED("block preshuffle=1"), _LONG),
    "fused-xdl": ("gfx942", "gemm-gemm fp16 M=20 N=44 K=40 O=24 batch=2 stride_d0=48", _FUSED),
}
# The rows in each family's stock files of the pinned CK, but for those of TF32 and packed int4.
SHIPPED = {
    "fwd-dl": 6,
    "fwd-wmma": 42,
    "fwd-xdl": 190,
    "fwd-xdl-v3": 145,
    "fwd-xdl-large": 10,
    "data-wmma": 66,
    "data-xdl": 198,
    "weight-dl": 3,
    "weight-wmma": 41,
    "weight-xdl": 87,
    "weight-xdl-two-stage": 96,
    "gemm-dl": 420,
    "gemm-wmma": 192,
    "gemm-wmma-v3": 220,
    "gemm-xdl": 606,
    "gemm-xdl-v3": 407,
    "gemm-wmma-v3-multi-d": 111,
    "gemm-xdl-multi-d": 235,
    "gemm-xdl-v3-multi-d": 311,
    "gemm-batched": 70,
    "gemm-preshuffle": 218,
    "gemm-block-scale": 51,
    "gemm-block-scale-preshuffle": 23,
    "fused-xdl": 23,
}

MISCOMPILED = read_instance(
    "DeviceGemmWmma_CShuffle: 1, 32, 16, 16, 64, 8, 16, 16, 1, 1, S<2,16,1>, S<1,0,2>, S<1,0,2>, "
    "2, 8, 8, 1, S<2,16,1>, S<0,2,1>, S<0,2,1>, 1, 1, 8, 1, 1, 1, S<1,16,1,2>, 8"
).fitted(read_problem("gemm fp16 M=128 N=128 K=256 layout=rrr"))


def name_of(family):
    op = "fused" if family.op == "gemm-gemm" else family.op.split("-")[-1]
    return f"{op}-{family.name}"


def test_every_family_has_a_case():
    assert list(CASES) == list(map(name_of, FAMILIES))


@pytest.fixture(scope="module")
def executor(build_settings):
    with LocalExecutor.open(find_target("gfx1030"), "cpu", settings=build_settings) as executor:
        yield executor


@pytest.fixture(scope="module")
def outcomes(executor, build_settings):
    """For each case its measurement, and the PTX of its kernels."""

    def run(name):
        arch, text, pins = CASES[name]
        problem = read_problem(text)
        (instance,) = solve(problem, arch=arch, family=name.partition("-")[2], pins=pins, limit=1)
        with LocalExecutor.open(find_target(arch), "cpu", settings=build_settings) as own:
            (result,) = prove(own, [instance], problem, 1)
            assert result.ok, result.message
            log.warning.assert_not_called()  # as it is where a build does without the shortcuts
            build = own.drafter.cached(instance)
            names = [kernel.name for kernel in own.plan(build, problem).program.kernels]
            lowered = (own.runtimes.lower(Backend.CUDA, build, name) for name in names)
            return result, "".join(each.path.read_text() for each in lowered)

    with mock.patch("cktune.hip.builds.builder.log") as log, executor.processes.pool(2) as pool:
        return {name: pool.submit(run, name) for name in CASES}


@pytest.mark.parametrize("name", CASES)
def test_a_proposal_is_right_and_lowers_to_ptx(outcomes, name):
    result, ptx = outcomes[name].result()
    dtype = result.instance.signature.computes.a
    assert result.resources.vgprs > 0 and ".extern .func" not in ptx
    assert ("mma.sync" in ptx) == (dtype not in ("fp32", "fp8", "bf8") and "-dl" not in name)


def test_split_k_has_the_error_that_the_model_expects(outcomes):
    result, _ = outcomes["gemm-xdl-v3"].result()
    assert result.error == pytest.approx(split_error("fp16", 2), rel=0.15)


def test_split_k_in_two_stages_costs_no_accuracy(outcomes):
    result, _ = outcomes["weight-xdl-two-stage"].result()
    assert (result.instance.split, result.error) == (8, pytest.approx(1, abs=0.02))


def test_ck_tile_is_built_and_stated_without_the_inlining_options(outcomes, build_settings):
    tile, v3 = (outcomes[name].result()[0].instance for name in ("gemm-tile", "gemm-xdl-v3"))
    with LocalExecutor.open(find_target("gfx942"), "cpu", settings=build_settings) as own:
        assert own.build([tile]) == [own.drafter.cached(tile)]
        texts = [header(each, own.device.target) for each in ([tile], [v3], [v3, tile])]
    assert ["-amdgpu-early-inline-all" in text for text in texts] == [False, True, False]


def test_gfx11_machine_code_never_names_half_of_a_register(build_settings):
    """clang miscompiles this instance with true16, whose instructions alone do so."""

    def halves(*flags):
        with LocalExecutor.open(
            find_target("gfx1100"), "cpu", flags=flags, settings=build_settings
        ) as own:
            (build,) = own.build([MISCOMPILED], draft=True)
            step = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-O3", "-w"]
            step += [build.ir, "-Xclang", "-disable-llvm-passes", "-S", "-o-"]
            text = subprocess.run(
                [own.toolchain.clang, *step], capture_output=True, text=True
            ).stdout
        assert "v_wmma" in text
        return len(re.findall(r"\bv\d+\.[lh]\b", text)), machine_code(build.code_object)

    (off, code), (on, other) = (
        halves(),
        halves("-Xclang", "-target-feature", "-Xclang", "+real-true16"),
    )
    assert off == 0 < on and code != other
    assert "-Xclang -real-true16" in header([MISCOMPILED], find_target("gfx1100"), flags=[])


def test_sums_change_lanes_once_and_not_in_the_loop(outcomes):
    _, ptx = outcomes["gemm-xdl"].result()
    conversions = [match.start() for match in re.finditer(r"\n\s*bar.warp.sync -1;\n", ptx)]
    assert conversions and min(conversions) > ptx.rindex("mma.sync")


@pytest.mark.parametrize("family", [family for family in FAMILIES if family.stock])
def test_cks_shipped_instances_are_accepted(executor, family):
    files = (file for pattern in family.stock for file in executor.toolchain.ck.glob(pattern))
    entries = [entry for file in files for entry in read_instances(file.read_text("utf-8"))]
    rows = [e.instances for e in entries if e.instance and e.instance.family is family]
    archs = (arch_of(family), "gfx950", "gfx1201")
    assert len(rows) == SHIPPED[name_of(family)]
    for row in rows:  # each has a variant for every value of its table's template parameters
        assert any(not broken(each, arch=arch) for each in row for arch in archs), row[0].row


def test_each_rule_cites_a_file_of_ck(executor):
    files = {file.name for file in (executor.toolchain.ck / "include").rglob("*.hpp")}
    assert {rule.source for family in FAMILIES for rule in family.rules} - {""} <= files


def test_tile_engines_own_configs_have_legal_instances(executor):
    files = list((executor.toolchain.ck / "tile_engine/ops/gemm/configs").glob("*.json"))
    assert len(files) == 2
    for file in files:
        assert solve(arch="gfx942", family="tile", pins=read_tile_space(file.read_text()).pins)
