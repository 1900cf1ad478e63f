"""Real builds of CK, run on the cpu back end."""

import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from machine_code import machine_code

from cktune.codegen import compile_flags, harness, header
from cktune.codegen.flags import draft_flags
from cktune.hip.builds.builder import CODE_OBJECT, Build
from cktune.hip.builds.code_object import bundle
from cktune.hip.builds.prelude import FIRST_TO_PRECOMPILE, Prelude
from cktune.hip.cache import Cache
from cktune.hip.executor import LocalExecutor, Plan
from cktune.hip.results import Backend, Outcome, SetupError
from cktune.hip.run.hip_api import Program, Session
from cktune.hip.run.runtimes import Runtimes
from cktune.hip.toolchain.clang import LINK_SHARED
from cktune.hip.toolchain.find import NATIVE, PINNED_CK, major_version
from cktune.hip.toolchain.rocm import find_runtime
from cktune.hip.toolchain.stock import stock_instances
from cktune.service.tuning.verify import prove
from cktune.solver import check, read_problem, solve
from samples import DENOISER, GARBAGE, GFX1030, SMALL, UNCOMPILABLE

pytestmark = pytest.mark.compiles
no_amd_gpu = pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD GPU")


@pytest.fixture(scope="module")
def executor(build_settings):
    with LocalExecutor.open(GFX1030, "cpu", settings=build_settings) as executor:
        yield executor


@pytest.fixture(scope="module")
def builds(executor):
    instances = [UNCOMPILABLE, GARBAGE, SMALL]
    return dict(zip(instances, executor.build(instances, draft=True), strict=True))


def test_the_ck_is_the_pinned_one_and_its_shipped_instances_are_legal(executor):
    assert executor.toolchain.ck_digest == PINNED_CK
    for problem in (DENOISER, replace(DENOISER, dtype="fp32")):
        shipped = stock_instances(executor.toolchain.ck, SMALL.family, problem)
        assert len(shipped) == 3
        assert all(check(each, arch="gfx1030", problem=problem).valid for each in shipped)


def test_a_bad_instance_does_not_sink_its_batch(executor, builds):
    assert builds[UNCOMPILABLE].outcome is Outcome.COMPILE_ERROR
    assert "static assertion failed" in builds[UNCOMPILABLE].message
    assert builds[SMALL].folder == builds[GARBAGE].folder
    assert executor.drafter.cached(SMALL) == builds[SMALL]


def test_no_batch_is_larger_than_the_memory_bound_assumes(executor, monkeypatch):
    sizes = []

    def build_batch(batch, uses):
        sizes.append(len(batch))
        return [Build(each, Path(), "") for each in batch]

    for builder in (executor.drafter, executor.builder):
        monkeypatch.setattr(builder, "_build_batch", build_batch)
    instances = solve(arch="gfx1030", limit=11)
    assert [build.instance for build in executor.build(instances, draft=True)] == instances
    executor.build(instances[:2])
    assert sizes == [8, 3, 1, 1]


def test_a_compiler_that_can_reads_the_shared_headers_precompiled(executor, builds):
    prelude = Prelude(executor.toolchain, executor.cache, executor.processes, draft=True)
    own = compile_flags(GFX1030, draft_flags(executor.toolchain.ck_flags([])))
    flags = [*own, *executor.toolchain.search_flags, CODE_OBJECT, "-w", "--cuda-device-only"]
    can = major_version(executor.toolchain.clang) >= FIRST_TO_PRECOMPILE
    assert ("-include-pch" in prelude.added_to(flags)) == can


def test_other_flags_make_another_build(executor, builds, build_settings):
    with LocalExecutor.open(
        GFX1030, "cpu", flags=["-ffast-math"], settings=build_settings
    ) as other:
        assert not other.has_draft(SMALL) and executor.has_draft(SMALL)


def test_the_compiler_gets_those_of_cks_options_that_it_takes(executor):
    flags = executor.toolchain.ck_flags(["gemm"])
    assert {"-enable-post-misched=0", "-greedy-reverse-local-assignment=1"} <= set(flags)
    assert executor.environment.flags == shlex.join(flags[:-2])
    source = ["-xhip", "-nogpuinc", "-nogpulib", "--cuda-host-only", "-fsyntax-only", "/dev/null"]
    rocm_only = ["-mllvm", "-amdgpu-coerce-illegal-types=1"]
    asked = subprocess.run([executor.toolchain.clang, *rocm_only, *source], capture_output=True)
    assert (rocm_only[1] in flags) == (asked.returncode == 0)


def test_a_legal_instance_is_right_on_every_path(executor, builds):
    (result,) = prove(executor, [SMALL], None, 1)
    assert result.ok, result.message
    assert result.resources.lds_bytes == 2 * (16 + 8) * 8 * 2
    assert 0 < result.resources.vgprs < 100 and result.time_ms is None
    assert 0.9 < result.error < 1.1


def test_verification_catches_a_kernel_that_ck_calls_supported(executor, builds):
    result = executor.measure(executor.plan(builds[GARBAGE], DENOISER))
    assert result.outcome is Outcome.WRONG
    assert not check(GARBAGE, arch="gfx1030").valid


def test_cks_own_refusal_is_an_outcome(executor, builds):
    problem = read_problem("conv-fwd fp16 C=3 K=8 input=8x8 filter=3")
    assert executor.plan(builds[SMALL], problem).outcome is Outcome.UNSUPPORTED


def test_the_header_compiles_alone_to_the_kernels_that_were_verified(executor, builds, tmp_path):
    text = header([SMALL], GFX1030, flags=shlex.split(executor.environment.flags))
    (tmp_path / "tuned.hpp").write_text(text)
    (tmp_path / "user.cpp").write_text(
        '#include "tuned.hpp"\nauto invoker = cktune::Instance{}.MakeInvokerPointer();\n'
    )
    flags = shlex.split(re.search(r"// Flags: (.*)", text)[1])
    command = [executor.toolchain.clang, *flags, *executor.toolchain.search_flags, "-c", "user.cpp"]
    subprocess.run([*command, "--cuda-host-only"], cwd=tmp_path, check=True)
    device = ["--cuda-device-only", "--no-gpu-bundle-output", "-ouser.co"]
    subprocess.run([*command, *device], cwd=tmp_path, check=True)
    theirs = machine_code(tmp_path / "user.co")
    assert len(theirs) == 4

    (for_one,) = executor.build([SMALL], problems=[DENOISER])
    (launched,) = executor.plan(for_one, DENOISER).program.kernels
    assert {name for name, _ in theirs.items() & machine_code(for_one.code_object).items()} == {
        launched.name
    }
    assert executor.measure(executor.plan(for_one, DENOISER)).ok
    assert executor.builder.cached(SMALL) is None

    (final,) = executor.build([SMALL])
    assert theirs.items() <= machine_code(final.code_object).items()
    assert not theirs.items() <= machine_code(builds[SMALL].code_object).items()  # a draft


def test_the_shortcuts_of_a_draft_leave_its_machine_code_alone(executor, builds, tmp_path):
    (tmp_path / "harness.hip").write_text(harness([SMALL]))
    executor.drafter._compile(tmp_path, list)
    plain = machine_code(tmp_path / "device.co")
    assert len(plain) == 4 and plain.items() <= machine_code(builds[SMALL].code_object).items()


def test_the_cpu_refuses_a_large_problem_that_cannot_be_reduced(executor, builds, monkeypatch):
    large = replace(DENOISER, N=8)
    assert executor.plan(builds[SMALL], large).problem.flops < large.flops
    monkeypatch.setattr("cktune.hip.executor.reduced", lambda problem, *_: problem)
    assert "only a GPU" in executor.plan(builds[SMALL], large).message


def test_the_bundle_is_what_clangs_bundler_writes(executor, builds, tmp_path):
    bundler = shutil.which("clang-offload-bundler", path=executor.toolchain.clang.resolve().parent)
    if not bundler:
        pytest.skip("this clang has no clang-offload-bundler")
    code = builds[SMALL].code_object
    targets = "-targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx1030"
    files = ["-input=/dev/null", f"-input={code}", f"-output={tmp_path}/out"]
    subprocess.run([bundler, "-type=o", "-bundle-align=4096", targets, *files], check=True)
    assert (tmp_path / "out").read_bytes() == bundle(code.read_bytes(), "gfx1030")


def test_no_library_exports_a_cpp_library_of_its_own(executor, builds):
    for library in (builds[SMALL].library, executor.runtimes.runner(Backend.CPU)):
        with library.open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            defined = {each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF"}
        assert any("cktune" in name for name in defined) and "__cxa_throw" not in defined


def test_a_kernel_lowers_to_ptx(executor, builds):
    (kernel,) = executor.plan(builds[SMALL], DENOISER).program.kernels
    ptx = executor.runtimes.lower(Backend.CUDA, builds[SMALL], kernel.name).path.read_text()
    assert ".entry cktune_kernel(" in ptx and "bar.sync" in ptx and "ld.shared" in ptx
    assert ".extern .func" not in ptx and ".local" not in ptx


@no_amd_gpu
def test_rocm_without_a_gpu_fails_with_the_runtimes_own_reason(build_settings):
    with (
        pytest.raises(SetupError, match=r"needs an AMD GPU.*no ROCm-capable device"),
        LocalExecutor.open(GFX1030, "rocm", settings=build_settings),
    ):
        pass


@no_amd_gpu
def test_a_build_loads_into_the_real_hip_runtime(executor, builds, build_settings):
    # Every symbol resolves, and CK's host code gets as far as asking for the GPU's name.
    program = Program(builds[SMALL].library, builds[SMALL].entry_point)
    task = partial(Session.prepare, program=program, problem=DENOISER, tensors={})
    library = find_runtime(build_settings, [])
    runtimes = Runtimes(
        executor.toolchain, Cache(executor.toolchain.cache), executor.processes, library
    )
    assert runtimes.call(Backend.ROCM, "", task, 60).outcome is Outcome.UNSUPPORTED


@pytest.mark.parametrize(
    ("entry", "outcome", "cause"),
    [
        ("throws", Outcome.CRASHED, "invalid setting"),
        ("crashes", Outcome.CRASHED, "Segmentation fault"),
        ("hangs", Outcome.HUNG, "no result after"),
        ("writes_nothing", Outcome.WRONG, "is nan"),
        ("writes_outside", Outcome.WRONG, "outside its output"),
    ],
)
def test_a_misbehaving_candidate_is_an_outcome(
    executor, tmp_path, monkeypatch, entry, outcome, cause
):
    source, library = Path(__file__).with_name("misbehaving.cpp"), tmp_path / "bad.so"
    options = [*LINK_SHARED, "-fPIC", f"-I{NATIVE}", f"-o{library}"]
    subprocess.run([executor.toolchain.clang, *options, source], check=True)
    if outcome is Outcome.HUNG:
        monkeypatch.setattr(executor, "_time_limit", lambda plan: 1)
    problem = read_problem("conv-fwd fp16 C=8 K=8 input=4x4 filter=1")
    result = executor.measure(Plan(SMALL, problem, Program(library, entry), None))
    assert (result.outcome, cause in result.message) == (outcome, True), result.message
