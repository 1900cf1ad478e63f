"""What the service answers from its store and its solver."""

from dataclasses import replace

import pytest

from cktune.codegen import instance_line, read_instance
from cktune.hip.results import Measurement, Outcome
from cktune.service.answer import Answer
from cktune.service.rest.cache import AnswerCache
from cktune.service.rest.routes import best as lookups
from cktune.service.store.lookup import Setup, best_json
from cktune.service.store.store import Store
from cktune.solver import check, solve
from cktune.solver.ops import FAMILIES
from fakes import ENVIRONMENT, FEW
from samples import A_LOAD, DENOISER, GARBAGE, GFX1030, HALF_COPY, SMALL
from servers import eventually

USUAL = Setup(GFX1030)


def best(service, problem=DENOISER, **query):
    query = {"problem": str(problem), "arch": "gfx1030"} | query
    return service.get("/v1/best", params=query).raise_for_status().json()


@pytest.mark.each_database
def test_each_match_is_labelled_with_its_evidence(tuned, new_service):
    answer = tuned(backend="rocm", device="Radeon")
    with new_service() as service:
        exact, near, far = (
            best(service, replace(DENOISER, **n)) for n in ({}, {"N": 2}, {"C": 63})
        )
    assert (exact["match"], exact["best"]["evidence"]) == ("exact", "measured")
    assert (exact["best"]["time_ms"], exact["best"]["device"]) == (answer.best.time_ms, "Radeon")
    assert (near["match"], near["best"]["row"]) == ("nearest", exact["best"]["row"])
    assert (near["tuned_for"], near["source"]["evidence"]) == (exact["problem"], "measured")
    # The winner's vectors do not fit 63 channels, near as that shape is.
    assert not check(answer.best.instance, arch="gfx1030", problem=replace(DENOISER, C=63)).valid
    assert far["match"] == "predicted"
    for guess in (near, far):
        assert (guess["best"]["time_ms"], guess["best"]["evidence"]) == (None, "model")


@pytest.mark.each_database
def test_a_result_from_another_setup_is_marked_and_ranks_second(tuned, new_service):
    tuned(backend="rocm", compute_units=80, compiler="clang 19")
    tuned(backend="rocm", compute_units=60, compiler="clang 21")
    service = new_service()

    def found(problem=DENOISER, **query):
        answer = best(service, problem, **query)
        environment = answer.get("source", answer)["environment"]
        return environment["compute_units"], answer.get("differs"), answer["best"]["evidence"]

    assert found() == (60, None, "measured")
    assert found(compiler="19") == (80, None, "measured")
    assert found(compute_units=80) == found(arch="RX6900XT") == (80, ["compiler"], "measured")
    assert found(compute_units=72) == (60, ["compute_units"], "verified")
    assert found(ck="newer", compiler="22") == (60, ["ck", "compiler"], "measured")
    assert found(replace(DENOISER, N=2), compute_units=72) == (60, ["compute_units"], "model")


@pytest.mark.parametrize("other", [{"compute_units": 80}, {"compiler": "older"}, {"ck": "older"}])
def test_a_winner_from_another_setup_seeds_the_next_job(tuned, store, other):
    tuned(pins=SMALL.params, **other)
    answer = tuned(pins={"BlockSize": [16, 256], "NPerBlock": [8, 64]})
    assert SMALL in [each.instance for each in store.latest(DENOISER, answer.environment).values()]


@pytest.mark.each_database
def test_a_cached_answer_gives_way_to_another_processs_winner(tuned, new_service, monkeypatch):
    tuned()
    with new_service() as service:
        first = best(service, ck="newer")
        with monkeypatch.context() as patch:
            patch.setattr(lookups, "stored_json", None)  # so the store cannot have been asked
            assert best(service, ck="newer") == first == best(service) | {"differs": ["ck"]}
        tuned(backend="rocm", device="Radeon")
        eventually(lambda: best(service)["best"]["device"] == "Radeon")


def test_an_answer_read_before_a_new_winner_is_not_cached(tuned, store):
    cache = AnswerCache(store)
    mark = cache.mark
    tuned()
    cache.refresh()
    found, key = best_json(store, DENOISER, Setup(GFX1030)), (str(DENOISER), USUAL)
    cache.put(found, USUAL, mark)
    assert cache.get(key) is None
    cache.put(found, USUAL, cache.mark)
    assert found["best"]["cpp"].encode() in cache.get(key)


def test_a_batch_answers_each_problem_in_order(tuned, service, monkeypatch):
    tuned()
    lines = [DENOISER, replace(DENOISER, N=2), "hello", replace(DENOISER, C=63), DENOISER]
    body = {"problems": list(map(str, lines)), "arch": "gfx1030"}
    answers = service.post("/v1/best", json=body).json()["answers"]
    assert [each.get("match") for each in answers] == [
        "exact",
        "nearest",
        None,
        "predicted",
        "exact",
    ]
    assert "cannot read the problem" in answers[2]["error"]
    assert answers[0] == best(service)

    monkeypatch.setattr(lookups, "BATCH_SECONDS", 0)
    body["problems"].append(str(replace(DENOISER, C=61)))
    *known, late = service.post("/v1/best", json=body).json()["answers"]
    assert known == answers and "send it again" in late["error"]


@pytest.mark.each_database
def test_winners_are_browsed_in_pages(tuned, new_service):
    for batch in (1, 2, 3, 1):
        tuned(replace(DENOISER, N=batch))
    service = new_service()

    def page(**query):
        found = service.get("/v1/winners", params=query).json()
        return [each["problem"]["N"] for each in found["winners"]], found["next"]

    batches, following = page(limit=2)
    assert (batches, page(limit=2, before=following)) == ([1, 3], ([2], None))
    assert page(search="FP16 n=3") == ([3], None)
    assert page(search="N=%") == page(arch="MI300X") == ([], None)


def test_solve_and_check_answer_as_the_library_does(service):
    question = {"problem": str(DENOISER), "arch": "gfx1030", "family": "dl", "limit": 3}
    found = service.post("/v1/solve", json=question | {"set": FEW}).json()["instances"]
    assert [read_instance(each["cpp"]) for each in found] == solve(**question, pins=FEW)

    refusal = service.post("/v1/solve", json=question | {"set": {"BlockSize": 384}})
    assert (refusal.status_code, refusal.json()["violations"][0]["rule"]) == (422, "launch-bound")

    lines = [instance_line(HALF_COPY), instance_line(GARBAGE), "what"]
    response = service.post("/v1/check", json={"arch": "gfx1030", "instances": lines})
    legal, illegal, unread = response.json()["verdicts"]
    assert (legal["valid"], illegal["valid"], unread["line"]) == (True, False, 3)
    assert illegal["violations"][0]["rule"] == "a-load-contiguous"
    assert illegal["changed"] == [A_LOAD]

    families = service.get("/v1/model").json()["families"]
    assert [each["device_op"] for each in families] == [each.device_op for each in FAMILIES]


@pytest.mark.each_database
def test_a_miss_reads_few_near_shapes_and_is_cached_until_a_change(store, new_service, monkeypatch):
    def win(problem, instance):
        result = Measurement(instance.fitted(problem), Outcome.OK, "", (1.0,))
        id_ = store.record(problem, ENVIRONMENT, result)
        store.save_winner(Answer(problem, ENVIRONMENT, result, None, 0, 0, 0), id_, None)

    for width in range(930, 960):
        win(replace(DENOISER, input=(544, width)), HALF_COPY)
    odd, read, winners = replace(DENOISER, C=63), [], Store.winners
    monkeypatch.setattr(Store, "winners", lambda *given: read.append(given) or winners(*given))
    service = new_service()
    guess = best(service, odd)
    assert (guess["match"], len(read)) == ("predicted", 9)
    assert (best(service, odd), len(read)) == (guess, 9)
    win(further := replace(odd, N=8), read_instance(guess["best"]["cpp"]))
    assert best(service, odd)["tuned_for"]["text"] == str(further)


def test_a_new_winner_is_near_at_once(tuned, store):
    other = replace(DENOISER, N=2)
    assert best_json(store, other, USUAL)["match"] == "predicted"
    tuned(backend="rocm")
    assert best_json(store, other, USUAL)["match"] == "nearest"
    assert store.relatives(DENOISER, "gfx1030", ["rocm"]) == {}
