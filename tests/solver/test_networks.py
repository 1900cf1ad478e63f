"""The awkward layers of real networks get an instance, or word of what would serve."""

import random
from io import StringIO

import pytest

from cktune.solver import ConflictError, InputError, find_target, read_problem, solve
from cktune.solver.engine.small_shapes import reduced
from cktune.solver.ops.conv.shared.slices import slices
from cktune.solver.readers.given import Given
from cktune.solver.readers.workload import read_workload

STEM = "conv-bwd-weight bf16 N=256 C=3 K=64 input=224x224 filter=7 pad=3 stride=2 layout=NCHW"
VIDEO = "conv-fwd bf16 N=1 C=128 K=128 input=121x272x480 filter=3 pad=1 layout=NCDHW"
SMALL = "C=64 K=64 input=8x8 filter=3"
LARGE = "C=64 K=64 input=999x999 filter=3"
TILE = {"MPerBlock": 64, "NPerBlock": 64}


def test_the_limit_on_the_error_leaves_a_split_in_fp32_alone():
    (best,) = solve(STEM, arch="gfx942", pins=TILE, max_error=1, limit=1)
    assert (best.family.name, best.rounded_shares) == ("xdl-two-stage", 1) and best.split >= 32
    pinned = solve(
        f"conv-bwd-weight fp16 {SMALL}", arch="gfx942", pins=TILE | {"KBatch": 64}, max_error=2
    )
    assert {(each.family.name, each.split) for each in pinned} == {("xdl-two-stage", 64)}
    with pytest.raises(InputError, match="over --max-error"):
        solve(STEM, arch="gfx942", family="xdl", pins={"KBatch": 64}, max_error=2)


def test_cktune_transposes_only_what_ck_cannot():
    (large,) = solve(VIDEO, arch="gfx942", pins=TILE, limit=1)
    small = solve(VIDEO.replace("121x", "9x"), arch="gfx942", pins=TILE)
    assert large.family.name == "xdl-large-nchw"
    assert large.family not in {each.family for each in small}


@pytest.mark.parametrize(
    ("old", "new", "family"),
    [
        ("272x480", "720x640 epilogue=bias_relu", "xdl-large-nchw"),
        *(("fwd", direction, "xdl-large") for direction in ("bwd-data", "bwd-weight")),
    ],
)
def test_a_video_layer_gets_an_instance(old, new, family):
    problem = read_problem(VIDEO.replace(old, new))
    (best,) = solve(problem, arch="gfx942", pins=TILE, limit=1)
    assert best.family.name == family
    assert reduced(problem, best, find_target("gfx942")).flops < problem.flops / 1000


@pytest.mark.parametrize("seed", range(50))
def test_slices_share_out_the_whole_problem(seed):
    draw = random.Random(seed)
    taps, op = draw.randint(1, 4), draw.choice(["data", "weight"])
    problem = read_problem(
        f"conv-bwd-{op} fp16 C=8 K=8 input={draw.randint(8, 20)}x4 filter={taps}x1 "
        f"pad={draw.randrange(taps)}x0 stride={draw.randint(1, 4)} dilation={draw.randint(1, 2)}"
    )
    rows = [(x.input if op == "data" else x.output)[0] for x in (problem, *slices(problem))]
    assert rows[0] == sum(rows[1:]) * (3 - len(rows[1:]))  # two halves, which may be alike


def test_a_log_can_be_read_as_channels_last():
    conv = "convfp16 -n 1 -c 8 -H 9 -W 9 -k 8 -y 3 -x 3 -F 1"
    log = f"{conv}\n{conv} -I NHWC -f NHWC -O NHWC\n{VIDEO}\ngemm fp16 M=8 N=8 K=8 layout=rrr\n"
    layers = read_workload(StringIO(log), Given(layout="NHWC")).layers
    assert [(each.problem.layout, each.weight) for each in layers] == [
        *(("NHWGC_GKYXC_NHWGK", 2), ("NDHWGC_GKZYXC_NDHWGK", 1), ("rrr", 1))
    ]
    with pytest.raises(InputError, match="only be changed to NHWC"):
        Given(layout="NCHW")


@pytest.mark.parametrize(
    ("problem", "options", "advice"),
    [
        (f"conv-bwd-data fp16 {SMALL}", {"arch": "gfx1030"}, "one of the targets gfx908, "),
        (f"conv-fwd fp16 {SMALL}", {"arch": "gfx1030", "family": "xdl"}, "the family dl"),
        (f"conv-fwd fp16 {SMALL} layout=NCHW", {"arch": "gfx1030"}, "channels last"),
        ("conv-bwd-data fp16 C=8 K=8 input=28 filter=3 layout=NCW", {}, "two dimensions"),
        (f"conv-bwd-weight fp16 {SMALL} epilogue=bias", {}, "no epilogue"),
        (f"conv-bwd-weight fp16 N=40 {LARGE}", {"arch": "gfx1030"}, "the batch in parts of N=13"),
        (
            "conv-bwd-data bf16 C=128 K=128 input=8x2160x3840 filter=3 pad=1",
            {},
            "each image in overlapping tiles of input=8x1080x960",
        ),
    ],
)
def test_a_refusal_says_what_would_serve(problem, options, advice):
    with pytest.raises(ConflictError) as caught:
        solve(problem, **{"arch": "gfx942"} | options)
    reasons, _, offered = str(caught.value).partition("what would serve: ")
    assert offered.startswith(advice) and "family dl" not in reasons
