"""CK trees other than the pinned one, made from it by taking things out."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from cktune.codegen import compile_flags, header
from cktune.hip.toolchain.find import find_toolchains
from cktune.solver import ConflictError, InputError, Space, find_target, solve
from cktune.solver.engine.ck_tree import tree_rules
from cktune.solver.hardware.targets import TARGETS
from cktune.solver.ops import FAMILIES

DEVICE = "ck/tensor_operation/gpu/device/"
FORWARD = DEVICE + "impl/device_grouped_conv_fwd_multiple_abd_xdl_cshuffle_v3.hpp"
DATA = DEVICE + "impl/device_grouped_conv_bwd_data_multiple_d_xdl_cshuffle_v1.hpp"
PIPELINES = "ck_tile/ops/gemm/pipeline/"
CONV = "fp16 N=2 C=64 K=64 input=8x8 filter=3"
TILE = {"MPerBlock": 64, "NPerBlock": 64}
# By file, a pattern and what replaces it, or None to remove the file.
OLDER = {
    "ck/ck.hpp": ("__gfx1152__", "__unknown__"),
    "ck/host_utility/device_prop.hpp": (r"\|\|\s+is_gfx12_supported\(\) \|\| is_gfx11_\w+\(\)", ""),
    DEVICE + "device_base.hpp": ("GET_NXDL_PER_WAVE", "OTHER"),
    DEVICE + "impl/device_gemm_wmma_cshuffle_v3.hpp": None,
    DEVICE + "impl/device_gemm_xdl_cshuffle.hpp": ("index_t BlockSize,", r"bool New, \g<0>"),
    FORWARD: (r",\s+bool DirectLoad += false|GKCYX", ""),
    FORWARD.replace("_v3", ""): ("struct Argument", r"static_assert(!isMultiABD); \g<0>"),
    DATA: ("(?i)split_k|k_?batch", "other"),
    PIPELINES + "gemm_pipelines.hpp": None,
}
NEWER = {
    PIPELINES + "gemm_pipeline_problem.hpp": (
        r"bool HasHotLoop_ += true,\s+TailNumber TailNum_ += TailNumber::Full,"
        r"|.*= (HasHotLoop|TailNum)_;",
        "",
    ),
    PIPELINES + "gemm_pipeline_ag_bg_cr_comp_v4.hpp": None,
}


@pytest.fixture(scope="module")
def toolchain(build_settings):
    return next(find_toolchains(build_settings)).set_up()


@pytest.fixture(scope="module")
def trees(toolchain, tmp_path_factory):
    def changed(changes):
        tree = tmp_path_factory.mktemp("ck")
        shutil.copytree(toolchain.ck / "include", tree / "include")
        for name, change in changes.items():
            file = tree / "include" / name
            if change:
                text, count = re.subn(*change, file.read_text())
                assert count and file.write_text(text)
            else:
                file.unlink()
        return tree

    return {"pinned": toolchain.ck, "older": changed(OLDER), "newer": changed(NEWER)}


@pytest.mark.compiles
def test_the_pinned_tree_lacks_nothing(trees, monkeypatch):
    monkeypatch.setenv("CKTUNE_CK", str(trees["pinned"]))
    for family in FAMILIES:
        has_op, *others = tree_rules(family)
        assert not any(has_op.complaint({"target": each}) for each in TARGETS.values())
        assert {rule.name for rule in others} <= {"your-ck-layouts"}
    assert solve(f"conv-fwd {CONV} layout=NCHW", arch="gfx942", family="xdl-v3", pins=TILE)


@pytest.mark.compiles
def test_solve_offers_only_the_families_that_the_tree_runs(trees, monkeypatch):
    def offered():
        return {each.name for each in Space(op="gemm", arch="gfx1100").families}

    assert offered() >= {"dl", "wmma", "wmma-v3", "xdl-v3", "tile"}
    monkeypatch.setenv("CKTUNE_CK", str(trees["older"]))
    assert offered() == {"dl", "wmma"}


@pytest.mark.compiles
@pytest.mark.parametrize(
    ("tree", "options", "message"),
    [
        ("older", {"arch": "gfx1152"}, "does not know gfx1152"),
        ("older", {"arch": "gfx1201", "family": "xdl"}, "no XDL kernels for gfx12"),
        ("older", {"op": "gemm", "family": "xdl"}, "takes other template arguments"),
        ("older", {"arch": "gfx950", "pins": {"DirectLoad": 1}}, "no such argument"),
        ("older", {"op": "conv-bwd-data", "family": "xdl", "pins": {"KBatch": 2}}, "no such"),
        (
            "older",
            {"problem": f"conv-fwd {CONV} layout=NCHW", "family": "xdl-v3"},
            "no layout GKCYX",
        ),
        ("older", {"family": "xdl", "pins": TILE | {"NXdlPerWave": 7}}, "your-ck-repeats"),
        ("older", {"problem": f"conv-fwd {CONV} epilogue=bias", "family": "xdl"}, "no bias"),
        ("newer", {"op": "gemm", "family": "tile"}, "another CK Tile"),
    ],
)
def test_what_the_tree_lacks_is_named(trees, monkeypatch, tree, options, message):
    assert Space(**{"arch": "gfx942"} | options).families
    monkeypatch.setenv("CKTUNE_CK", str(trees[tree]))
    with pytest.raises(ConflictError, match=message):
        Space(**{"arch": "gfx942"} | options)


def test_a_folder_that_is_no_tree_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CKTUNE_CK", str(tmp_path))
    with pytest.raises(InputError, match=r"no include/ck/ck\.hpp"):
        solve(arch="gfx942")


@pytest.mark.compiles
@pytest.mark.parametrize("tree", ["older", "newer"])
def test_tile_gemms_header_stops_with_one_error(toolchain, trees, tree):
    target = find_target("gfx942")
    text = header(solve(op="gemm", family="tile", arch=target, limit=1), target)
    flags = [*compile_flags(target, []), *replace(toolchain, ck=trees[tree]).search_flags]
    command = [toolchain.clang, *flags, "--cuda-device-only", "-fsyntax-only", "-"]
    printed = subprocess.run(command, input=text, capture_output=True, text=True).stderr
    (error,) = re.findall(r"^\S+ (?:fatal )?error: .*", printed, re.M)
    assert f"this CK Tile is {tree} than" in error
