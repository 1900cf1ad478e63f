from dataclasses import replace
from statistics import mean
from types import SimpleNamespace

import pytest

from cktune.hip.results import Measurement, Outcome
from cktune.hip.settings import BuildSettings
from cktune.service.ranking import choose
from cktune.service.request import Request, read_budget
from cktune.service.search.study import Search
from cktune.service.store.lookup import Setup, best_json
from cktune.service.tuning.tuner import tune
from cktune.solver import InputError, NotFoundError, Space, check, solve
from fakes import STOCK, invented_ms, stored_answer
from samples import DENOISER, GFX1030, SMALL


@pytest.fixture
def run(store):
    def run(problem=DENOISER, listener=lambda *_: None, **options):
        request = Request.of(problem, target=GFX1030, family="dl", **options)
        report = tune(request, store, settings=BuildSettings(jobs=1), listener=listener)
        answer = report.layers[0].answer if report.layers else None
        return SimpleNamespace(answer=answer, interrupted=report.interrupted)

    return run


@pytest.mark.each_database
def test_a_job_tries_legal_instances_once_and_stores_the_fastest(run, use_executor, store):
    executor = use_executor()
    answer = run(trials=12).answer
    assert len(executor.measured) == len(set(executor.measured)) == 12 + 1
    assert all(check(each, arch="gfx1030", problem=DENOISER).valid for each in executor.measured)
    assert answer.best.time_ms == min(map(invented_ms, executor.measured))
    assert (answer.stock.instance, answer.speedup) == (STOCK, 9 / answer.best.time_ms)
    assert stored_answer(store, DENOISER, GFX1030) == answer


@pytest.mark.each_database
def test_a_second_job_repeats_nothing_that_is_settled(run, use_executor):
    executor = use_executor()
    run(trials=5)
    run(trials=5)
    assert len(executor.measured) == len(set(executor.measured)) == 11


def test_a_wrong_instance_never_wins(run, use_executor):
    executor = use_executor()
    executor.outcome_of = lambda instance: Outcome.OK if instance == STOCK else Outcome.WRONG
    answer = run(trials=4).answer
    assert (answer.best.instance, answer.speedup) == (STOCK, 1)


def test_a_job_with_nothing_right_says_so_and_stores_no_winner(run, use_executor, store):
    use_executor().outcome_of = lambda instance: Outcome.CRASHED
    with pytest.raises(NotFoundError, match="crashed"):
        run(trials=2)
    assert stored_answer(store, DENOISER, GFX1030) is None


def test_a_gain_that_the_final_does_not_show_is_not_reported(run, use_executor):
    use_executor().final_time_of = lambda instance: 9.0 if instance == STOCK else 8.95
    assert run(trials=8).answer.best.instance == STOCK


def test_a_pinned_job_answers_its_pins_and_keeps_the_better_winner(run, use_executor, store):
    use_executor()
    free = run(trials=10).answer
    pinned = run(trials=3, pins={"MPerBlock": 512}).answer
    assert pinned.best.instance.params["MPerBlock"] == 512
    assert stored_answer(store, DENOISER, GFX1030).best.instance == free.best.instance


@pytest.mark.each_database
def test_a_job_does_not_displace_a_better_winner_found_while_it_ran(run, use_executor, store):
    use_executor()
    beside = []

    def listener(progress, _):
        if progress.done == progress.total > 0 and not beside:
            beside.append(run(trials=2, pins={"MPerBlock": 64}).answer)

    run(trials=2, pins={"MPerBlock": 512}, listener=listener)
    assert stored_answer(store, DENOISER, GFX1030).best.instance == beside[0].best.instance


def test_a_tiny_space_ends_early(run, use_executor):
    executor = use_executor()
    assert run(trials=50, stock=0, pins=SMALL.params).answer.stock is None
    assert executor.measured == [SMALL]
    assert run(trials=50, stock=0, pins=SMALL.params).answer.best.instance == SMALL


def test_the_budget_ends_a_job_with_its_best_so_far(run, use_executor):
    executor = use_executor()
    executor.stall_after = 3
    result = run(budget_seconds=6)
    assert not result.interrupted
    assert result.answer.best.instance in executor.measured


def test_ctrl_c_keeps_what_was_measured(run, use_executor, store):
    executor = use_executor()

    def listener(progress, _):
        if progress.done == 3:
            raise KeyboardInterrupt

    result = run(listener=listener)
    assert result.interrupted
    assert len(store.latest(DENOISER, executor.environment)) == 3
    assert stored_answer(store, DENOISER, GFX1030) == result.answer
    assert STOCK in executor.measured and result.answer.speedup is None  # no final has shown it


def test_without_a_gpu_nothing_is_called_a_time(run, use_executor):
    use_executor(backend="cpu", device="cpu")
    answer = run().answer.to_json()
    best = answer["best"]
    assert (best["time_ms"], best["device"], answer["speedup"]) == (None, None, None)
    assert (best["evidence"], best["verified_on"], answer["ranked_by"]) == (
        "verified",
        "cpu",
        "estimate",
    )


def test_only_an_amd_time_is_measured_and_no_other_outranks_it(run, use_executor, store):
    use_executor(device="Radeon")
    run(trials=1)
    nvidia = use_executor(backend="cuda")
    nvidia.time_of = nvidia.final_time_of = lambda instance: 0.001
    assert run(trials=1).answer.evidence == "verified"
    best = best_json(store, DENOISER, Setup(GFX1030))["best"]
    assert (best["device"], best["evidence"]) == ("Radeon", "measured")


@pytest.mark.parametrize(("backend", "is_seeded"), [("cuda", False), ("rocm", True)])
def test_a_near_shapes_winner_seeds_its_own_back_end_only(run, use_executor, backend, is_seeded):
    use_executor()
    run(trials=1, stock=0, pins=SMALL.params)
    executor = use_executor(backend=backend)
    run(replace(DENOISER, N=2), trials=2)
    assert (SMALL in executor.measured) == is_seeded


def test_a_winner_on_another_ck_is_stale_and_seeds_the_next_job(run, use_executor, store):
    use_executor(ck="older")
    run(trials=1, stock=0, pins=SMALL.params)
    assert best_json(store, DENOISER, Setup(GFX1030))["stale"]
    executor = use_executor()
    run(trials=2)
    assert SMALL in executor.measured
    assert not best_json(store, DENOISER, Setup(GFX1030))["stale"]


def test_the_search_learns_where_the_prior_is_wrong():
    space = Space(DENOISER, arch="gfx1030", family="dl")
    candidates = space.shortlist(40, at_least=0)

    def true_cost(instance):
        return space.cost(instance) * (1 if instance.params["K1"] == 8 else 1.6)

    search, tried = Search(candidates, space.cost), []
    for _ in range(6):
        for instance in [search.ask() for _ in range(4)]:
            search.tell(instance, true_cost(instance))
            tried.append(instance)
    by_prior = sorted(candidates, key=space.cost)[:24]
    assert mean(map(true_cost, tried)) < 0.9 * mean(map(true_cost, by_prior))
    assert min(map(true_cost, tried)) == min(map(true_cost, candidates))


def test_a_noisy_gain_does_not_unseat_the_incumbent():
    first, second = solve(arch="gfx1030", limit=2)
    incumbent = Measurement(first, Outcome.OK, "", (0.8, 0.9, 1.0, 1.1, 1.2))

    def winner(*samples):
        challenger = Measurement(second, Outcome.OK, "", samples)
        return choose([incumbent, challenger], [incumbent], lambda m: m.time_ms).instance

    assert winner(0.75, 0.85, 0.95, 1.05, 1.15) == first
    assert winner(0.5, 0.5, 0.5, 0.5, 0.5) == second


def test_budgets():
    assert [read_budget(text) for text in ("90", "1.5m", "1h 30M")] == [90, 90, 5400]
    for text in ("", "0", "-5", "soon", "10d", "nan", "9999h"):
        with pytest.raises(InputError, match="a budget is like"):
            read_budget(text)


def test_a_job_with_no_trials_runs_the_final_that_an_interrupted_one_missed(run, use_executor):
    executor = use_executor()

    def listener(progress, _):
        if progress.done == 3:
            raise KeyboardInterrupt

    assert run(listener=listener).answer.stock is None
    answer = run(trials=0).answer
    assert len(executor.measured) >= 3 and answer.speedup == 9 / answer.best.time_ms
