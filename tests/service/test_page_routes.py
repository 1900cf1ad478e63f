"""The routes that the page needs, without a browser."""

import csv
import io
import random
from dataclasses import replace

import pytest

from cktune.codegen import instance_json, read_instance
from cktune.codegen.formats import FORMATS
from cktune.service.jobs import preview
from cktune.service.jobs.wording import in_rest_words
from cktune.service.replies import InstanceReply
from cktune.service.rest import auth
from cktune.service.rest.routes.describe import tile_threads
from cktune.solver import ConflictError, Space, find_target, solve
from cktune.solver.ops import FAMILIES
from fakes import JOB
from samples import DENOISER, GARBAGE
from servers import eventually

SMALL = replace(DENOISER, N=2)
LOG = f"""{DENOISER} # first
hello
convfp16 -c many -F 1
{SMALL} # second
convfp16 -c many -F 1
{DENOISER}
"""


def finished(service, body):
    path = service.post("/v1/jobs", json=JOB | {"trials": 1} | body).headers["Location"]
    eventually(lambda: service.get(path).json()["state"] not in ("queued", "running"))
    return path, service.get(path).json()


def test_a_log_of_any_size_becomes_a_job_whose_report_names_every_line(service, monkeypatch):
    log = LOG.replace("\n", "\r\n") + "some other output\n" * 70_000  # over the limit of a body
    read = service.post("/v1/problems", content=log.encode("utf-8-sig")).json()
    assert [(x["line"], x["weight"], x["names"]) for x in read["layers"]] == [
        (1, 2, ["first"]),
        (4, 1, ["second"]),
    ]
    assert [(x["count"], x["lines"]) for x in read["left_out"]] == [(2, [3, 5])]
    assert read["ignored"] == 70_001

    body = {"problem": None, "workload": read["layers"], "left_out": read["left_out"], "stock": 0}
    path, job = finished(service, body)
    assert job["request"]["title"] == "2 layers: first; second"
    assert "workload" not in service.get("/v1/jobs?brief=true").json()["jobs"][0]["request"]
    assert service.get(f"{path}/report").json()["left_out"] == read["left_out"]
    table = service.get(f"{path}/report?format=csv").content.decode("utf-8-sig")
    assert [row["calls"] for row in csv.DictReader(io.StringIO(table))] == ["2", "1", "2"]
    page = service.get(f"{path}/report?format=html").text
    assert "were not tried" in page and "line 3 and 1 more" in page

    assert "no line holds a problem" in service.post("/v1/problems", content="hi").json()["detail"]
    monkeypatch.setattr(auth, "LARGEST_UPLOAD", 2**20)
    assert service.post("/v1/problems", content=log).status_code == 413


def test_a_preview_says_which_layers_cannot_be_tuned_and_queues_nothing(service, monkeypatch):
    body = JOB | {"problem": f"{DENOISER} # a\nconvfp16 -F 1 # b\ngemm fp16 M=8 N=8 K=8 layout=rcr"}
    found = service.post("/v1/preview", json=body | {"op": "conv-fwd"}).json()
    assert [each["families"] for each in found["layers"]] == [["dl"], []]
    assert "layout" in found["layers"][1]["error"]
    assert found["left_out"][0]["reason"] == "the problem is gemm, not conv-fwd"
    assert service.get("/v1/jobs").json()["jobs"] == []

    monkeypatch.setattr(preview, "PREVIEW_SECONDS", -1)
    late = preview.preview(preview.JobRequest(**body))
    assert [each.families for each in late.layers] == [None] * 3


def test_a_job_with_nothing_to_try_says_so_in_a_bodys_words(service):
    _, job = finished(service, {"trials": 0, "stock": 0, "epilogue": "bias_relu"})
    assert "ask for 1 trial or more" in job["error"] and "bias_relu" in job["request"]["title"]
    said = in_rest_words("the kernel's --max-error, not '--trials 3' or --scaleA")
    assert said == "the kernel's `max_error`, not '--trials 3' or --scaleA"


def test_a_described_answer_has_the_text_that_a_look_up_gives(service, tuned):
    tuned()
    for problem in (DENOISER, SMALL):
        query = {"arch": "gfx1030", "problem": str(problem)}
        body = {"arch": "gfx1030", "answer": service.get("/v1/best", params=query).json()}
        for name in FORMATS:
            described = service.post("/v1/describe", json=body | {"format": name})
            assert described.text == service.get("/v1/best", params=query | {"format": name}).text
        notes = service.post("/v1/describe", json=body).json()["notes"]
        assert any("timed on Some GPU" in note for note in notes) == (problem is DENOISER)


def test_what_cannot_be_described_is_refused_or_has_no_drawing(service, tuned):
    answer, instance = tuned().to_json(), instance_json(GARBAGE)
    where = answer["environment"]
    own_epilogue = "Mine".join(instance["cpp"].rsplit("PassThrough", 1))
    for body in [
        {},
        {"instance": instance | {"cpp": "x"}},
        {"instance": instance | {"cpp": own_epilogue}, "format": "header"},
        {"instance": instance | {"params": {"K1": "1>; #include"}}},
        {"instance": instance | {"params": {"other": 1}}},
        {"instance": instance, "problem": "gemm fp16 M=8 N=8 K=8 layout=rcr"},
        {"answer": answer | {"problem": {}}},
        {"answer": answer | {"environment": where | {"flags": "-O2\n#error"}}},
        {"answer": answer | {"environment": where | {"backend": "other"}}},
    ]:
        assert service.post("/v1/describe", json={"arch": "gfx1030"} | body).status_code == 422
    illegal = service.post("/v1/describe", json={"arch": "gfx1030", "instance": instance})
    assert illegal.json()["tile"] is None


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_tiles_threads_are_the_sum_of_a_row_and_a_column(family):
    rng, drawn = random.Random(0), 0
    for target in map(find_target, ("gfx942", "gfx1100", "gfx1201")):
        try:
            space = Space(arch=target, op=family.op, family=family.name)
        except ConflictError:
            continue
        instance = next(space.ranked())
        assert InstanceReply(**instance_json(instance)).to_instance() == instance
        tile, drawn = tile_threads(instance, target), drawn + 1
        for _ in range(200):
            i, j = rng.randrange(instance.tile.m), rng.randrange(instance.tile.n)
            assert tile.rows[i] + tile.columns[j] == family.thread_at(instance.params, target, i, j)
        if "wmma" not in family.name:  # only WMMA's layout differs between its targets
            break
    assert drawn


@pytest.mark.parametrize(
    ("arch", "pins", "nearest"),
    [
        ("gfx1030", {"BlockSize": 384}, [{"BlockSize": "256"}]),
        ("gfx1030", {"NPerBlock": 63, "K1": 2}, [{"NPerBlock": "64"}, {"NPerBlock": "48"}]),
        ("gfx1030", {"NPerBlock": 63, "MPerBlock": 127}, [{"NPerBlock": "64", "MPerBlock": "128"}]),
        ("gfx1030", {"K1": 2, "M1N1ThreadClusterM1Xs": [64, 64]}, None),
    ],
)
def test_an_impossible_pin_gets_the_nearest_values_and_each_works(service, arch, pins, nearest):
    body = {"arch": arch, "family": "dl", "limit": 1}
    refusal = service.post("/v1/solve", json=body | {"set": pins}).json()
    assert refusal["nearest_pins"] == (nearest or refusal["nearest_pins"]) != []
    for change in refusal["nearest_pins"]:
        (found,) = service.post("/v1/solve", json=body | {"set": pins | change}).json()["instances"]
        assert read_instance(found["cpp"]).family.name == "dl"
    with pytest.raises(ConflictError, match="the nearest values that work: "):
        solve(arch=arch, family="dl", pins=pins)
