"""Optuna's side of a job: its samplers, the stored studies, and which parameters mattered."""

import json
import random
import sqlite3
import time
import warnings
from contextlib import closing
from statistics import mean

import numpy as np
import optuna
import pytest
from optuna.distributions import check_distribution_compatibility
from sqlalchemy import make_url
from threadpoolctl import threadpool_info, threadpool_limits
from typer.testing import CliRunner

from cktune.codegen import instance_line
from cktune.hip.results import Measurement, Outcome
from cktune.hip.settings import BuildSettings
from cktune.service.cli import app
from cktune.service.reports.html import html_report
from cktune.service.reports.terminal import report_text
from cktune.service.request import SAMPLERS, Request
from cktune.service.search.importance import FEWEST_TIMES, importances
from cktune.service.search.parameters import distributions, point_of
from cktune.service.search.study import Search
from cktune.service.search.surrogate import Surrogate
from cktune.service.store.database import DatabaseError
from cktune.service.store.study_storage import StudyStorage
from cktune.service.tuning.report import Report
from cktune.service.tuning.tuner import tune
from cktune.solver import CktuneError, InputError, Instance, Space, check, read_problem
from cktune.solver.ops import FAMILIES
from fakes import FEW, JOB, STOCK, invented_ms
from samples import DENOISER, DENOISER_LINE, GFX1030

OTHER = read_problem("conv-fwd fp16 N=1 C=64 K=64 input=68x120 filter=3 pad=1")
TUNE = ["tune", DENOISER_LINE, "--arch", "gfx1030", "--family", "dl", "--set", "BlockSize=256"]


@pytest.fixture
def run(store):
    def run(*problems, study=None, listener=lambda *_: None, pins=FEW, **options):
        problems = problems or [DENOISER]
        request = Request.of(*problems, target=GFX1030, family="dl", pins=pins, **options)
        return tune(request, store, study=study, settings=BuildSettings(jobs=1), listener=listener)

    return run


@pytest.fixture
def command(use_executor, tmp_path, monkeypatch):
    use_executor()
    monkeypatch.chdir(tmp_path)
    return lambda *more: CliRunner().invoke(app, [*TUNE, "--db", "results.db", *more])


@pytest.fixture(scope="module")
def mixed():
    """Instances of two families."""
    spaces = (Space(OTHER, arch="gfx942", family=name) for name in ("xdl", "xdl-v3"))
    return [each for space in spaces for each in space.sample(60, 0)]


def studies(where):
    """As another program reads them."""
    url = str(where) if "://" in str(where) else f"sqlite:///{where}"
    url = url.replace("postgresql://", "postgresql+psycopg://")
    storage, copies = optuna.storages.RDBStorage(url), optuna.storages.InMemoryStorage()
    names = optuna.get_all_study_names(storage)
    for name in names:
        optuna.copy_study(from_study_name=name, from_storage=storage, to_storage=copies)
    storage.engine.dispose()
    return [optuna.load_study(study_name=name, storage=copies) for name in names]


def lines(study):
    return [trial.user_attrs["instance"] for trial in study.trials]


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_every_usual_value_lies_in_its_names_one_distribution(family):
    shared = distributions(family.op)
    for place in (0, -1):
        values = tuple(parameter.usual[place] for parameter in family.parameters)
        point = point_of(Instance(family, family.short_form, values))
        assert {name.partition("[")[0] for name in point} <= {"family", *family.by_name}
        assert all(each.distribution == shared[name] for name, each in point.items())
        optuna.create_trial(
            params={name: each.value for name, each in point.items()},
            distributions={name: each.distribution for name, each in point.items()},
            value=1,
        )


def test_a_value_beyond_the_usual_range_stays_compatible():
    usual = distributions(STOCK.family.op)["MPerBlock"]
    grown = point_of(STOCK.with_params(MPerBlock=60_000))["MPerBlock"].distribution
    check_distribution_compatibility(usual, grown)
    assert usual.high < grown.high == 60_000


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_sampler_hands_out_every_candidate_once(mixed, sampler):
    candidates = mixed[::5]
    search, tried = Search(candidates, lambda _: 1, mixed[1:3], sampler), []
    search.tell(mixed[1], 2)
    while batch := list(filter(None, (search.ask() for _ in range(3)))):
        for instance in batch:
            search.tell(instance, None if len(tried) % 7 == 0 else instance.params["MPerBlock"])
            tried.append(instance)
    assert len(tried) == len(candidates) and set(tried) == set(candidates)


def test_tpe_learns_which_family_is_better(mixed):
    def late_costs(sampler):
        search, costs = Search(mixed, lambda _: 1, sampler=sampler), []
        for _ in range(40):
            instance = search.ask()
            costs.append(instance.params["MPerBlock"] / 256 + 10 * (instance.family.name == "xdl"))
            search.tell(instance, costs[-1])
        return mean(costs[10:])

    assert late_costs("tpe") < 0.5 * late_costs("random")


def test_the_sampler_is_chosen_in_python_and_over_rest(run, use_executor, service):
    executor = use_executor()
    for body in (JOB, JOB | {"sampler": "tpe", "set": FEW | {"NPerBlock": 32}}):
        job = service.post("/v1/jobs", json=body).json()
        while (state := service.get(f"/v1/jobs/{job['id']}").json()["state"]) != "succeeded":
            assert state != "failed"
            time.sleep(0.05)
    assert all(check(each, arch="gfx1030", problem=DENOISER).valid for each in executor.measured)
    assert service.post("/v1/jobs", json=JOB | {"sampler": "cmaes"}).status_code == 422
    with pytest.raises(InputError, match="sampler"):
        run(sampler="cmaes")


def test_the_sampler_decides_what_a_command_tries(command, use_executor):
    tried = []
    for number, sampler in enumerate(["gp", "random"]):
        executor = use_executor()
        assert command("--trials=4", "--sampler", sampler, f"--db={number}.db").exit_code == 0
        tried.append(set(executor.measured))
    assert tried[0] != tried[1] and len(tried[0]) == len(tried[1])


def test_a_study_has_cks_parameters_and_the_measured_times(run, use_executor, tmp_path):
    executor = use_executor()
    executor.outcome_of = lambda _: Outcome.WRONG if len(executor.measured) == 3 else Outcome.OK
    answer = run(trials=8, study=str(tmp_path / "study.db")).layers[0].answer
    (study,) = studies(tmp_path / "study.db")
    assert lines(study) == list(map(instance_line, executor.measured))
    for number, (trial, instance) in enumerate(zip(study.trials, executor.measured, strict=True)):
        assert trial.value == (None if number == 2 else invented_ms(instance))
        assert (trial.params["family"], trial.params["K1"]) == ("dl", instance.params["K1"])
        assert trial.user_attrs["stock"] == (instance == STOCK)
    assert study.best_value == answer.best.time_ms
    with warnings.catch_warnings(action="ignore"):
        assert "MPerBlock" in optuna.importance.get_param_importances(study)


@pytest.mark.each_database
def test_a_resumed_job_continues_each_layers_study(
    run, use_executor, store, database_url, tmp_path
):
    executor = use_executor()
    where = database_url if database_url.startswith("postgres") else str(tmp_path / "study.db")

    def interrupt(progress, _):
        if progress.done == 3:
            raise KeyboardInterrupt

    run(DENOISER, OTHER, trials=1)
    assert run(DENOISER, OTHER, trials=3, study=where, listener=interrupt).interrupted
    before = list(map(lines, studies(where)))
    run(DENOISER, OTHER, trials=1, study=where)
    found = studies(where)
    stored = sum(len(store.latest(each, executor.environment)) for each in (DENOISER, OTHER))
    assert {each.user_attrs["problem"] for each in found} == {str(DENOISER), str(OTHER)}
    assert sum(len(each.trials) for each in found) == stored
    for study, earlier in zip(found, before, strict=True):
        assert earlier and lines(study)[: len(earlier)] == earlier


def test_times_and_estimates_never_share_a_study(run, use_executor, tmp_path):
    for environment in ({}, {"device": "Another GPU"}, {"backend": "cpu", "method": "untimed"}):
        use_executor(**environment)
        run(trials=1, study=str(tmp_path / "study.db"))
    values = {each.user_attrs["value"] for each in studies(tmp_path / "study.db")}
    assert values == {"ms on Some GPU", "ms on Another GPU", "the cost estimate"}


def test_a_storage_that_fails_ends_no_job(run, use_executor, tmp_path, caplog):
    use_executor()
    StudyStorage(str(file := tmp_path / "a {b}?%.db")).close()
    with closing(sqlite3.connect(file)) as connection:
        stop = "SELECT RAISE(FAIL, 'no room')"
        connection.execute(f"CREATE TRIGGER t BEFORE INSERT ON trials BEGIN {stop}; END")
    assert run(trials=2, study=str(file)).layers
    assert caplog.text.count("no room") == 1


@pytest.mark.parametrize(
    "more",
    [
        ["--study", "results.db"],
        ["--study", "sqlite:///link.db"],
        ["--study", "other.db"],
        ["--study", "notes.txt"],
        ["--study", "empty.txt", "--baseline", "empty.txt"],
        ["--study", "new.db", "--html", "new.db"],
        ["--study", "sqlite://"],
        ["--study", ""],
        ["--study", "user:secret@host/name"],
        ["--study", "mysql://user:secret@host/name"],
        ["--study", "postgresql://user:sec@secret@host/name"],
        ["--study", "new.db", "--server", "unused"],
    ],
    ids=" ".join,
)
def test_a_bad_study_is_refused_and_harms_no_file(command, database, tmp_path, more):
    (tmp_path / "link.db").symlink_to("results.db")
    (tmp_path / "notes.txt").write_text("my notes\n" * 100)
    (tmp_path / "empty.txt").touch()
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE trials (name)")
    (tmp_path / "results.db").touch()
    command("--trials=0", "--stock=0")

    def contents():
        return {file.name: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}

    before, error = contents(), command(*more).exception
    assert isinstance(error, CktuneError) and "secret" not in str(error)
    assert contents() == before


def test_a_study_is_no_database_of_results(command):
    assert command("--trials=1", "--study", "study.db").exit_code == 0
    assert "another program's" in str(command("--db", "study.db").exception)


@pytest.mark.each_database
def test_a_refused_connection_shows_no_password(database_url):
    url = make_url(database_url if "://" in database_url else f"sqlite:///{database_url}")
    if url.get_backend_name() == "sqlite":
        url = url.set(query={"password": "secret", "mode": "ro", "uri": "true"})
        url = url.set(database=f"file:{url.database}")
    else:
        url = url.set(username="nobody", password="secret", database="missing")
    with pytest.raises(DatabaseError, match="--study") as caught:
        StudyStorage(url.render_as_string(hide_password=False))
    assert "secret" not in str(caught.value)


def test_only_the_servers_operator_names_a_study(new_service, tmp_path):
    with closing(StudyStorage(str(tmp_path / "study.db"))) as own, new_service(studies=own) as api:
        theirs = tmp_path / "theirs.db"
        assert api.post("/v1/jobs", json=JOB | {"study": str(theirs)}).status_code == 422
        job = api.post("/v1/jobs", json=JOB).json()
        while (state := api.get(f"/v1/jobs/{job['id']}").json()["state"]) != "succeeded":
            assert state != "failed"
            time.sleep(0.05)
    assert not theirs.exists()
    assert [len(each.trials) for each in studies(tmp_path / "study.db")] == [JOB["trials"] + 1]


def timed(instances, ms):
    return [Measurement(each, Outcome.OK, "", (ms(each),)) for each in instances]


def test_importances_find_planted_effects_and_nothing_in_noise(mixed):
    rng = random.Random(0)

    def planted(instance):
        slower = 2 if instance.family.name == "xdl" else 1
        return slower * instance.params["KPerBlock"] ** 0.3 * rng.lognormvariate(0, 0.02)

    assert list(importances(timed(mixed, planted))) == ["family", "KPerBlock"]
    assert not importances(timed(mixed[::7][: FEWEST_TIMES - 1], planted))
    noise = [timed(rng.sample(mixed, 24), lambda _: rng.lognormvariate(0, 1)) for _ in range(40)]
    assert sum(map(bool, map(importances, noise))) <= 2


def test_each_report_says_what_mattered_once_there_are_enough_times(run, use_executor, command):
    assert "importances" not in json.loads(command("--trials=3", "--json", "--db=few.db").stdout)
    executor = use_executor()
    executor.time_of = executor.final_time_of = lambda x: 1 + 4 * (x.params["K0PerBlock"] > 4)
    assert "mattered" not in report_text(run(DENOISER, OTHER, trials=3))
    report = run(DENOISER, OTHER, trials=24, sampler="random", pins={"BlockSize": 256})
    data = report.to_json()
    assert data["importances"] == data["layers"][0]["importances"] == {"K0PerBlock": 1}
    for text in report_text(Report.from_json(data)), html_report(report, "Title"):
        assert "K0PerBlock 100%" in text
    assert "K0PerBlock 100%" in command("--trials=0").stdout


def test_the_first_result_does_not_wait_for_the_heaviest_reference(run, use_executor):
    executor, problems = use_executor(), []
    plan = executor.plan
    executor.plan = lambda build, problem: problems.append(problem) or plan(build, problem)
    run(DENOISER, OTHER, trials=1)
    assert problems[:4] == [OTHER, DENOISER, DENOISER, OTHER]


def test_the_surrogate_uses_one_blas_thread_and_restores_the_limit(monkeypatch):
    def threads():
        return {x["num_threads"] for x in threadpool_info() if "numpy" in x["filepath"]}

    seen, invert = set(), np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: seen.update(threads()) or invert(matrix))
    with threadpool_limits(2):
        Surrogate(np.array([[1], [2]])).predict([0], np.zeros(1), [])
        assert (seen, threads()) == ({1}, {2})
