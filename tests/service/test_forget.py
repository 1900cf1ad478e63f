"""Withdrawing results, and what the store will not stand behind."""

import io
import json
from dataclasses import replace

import pytest

from cktune.codegen import instance_line
from cktune.hip.results import Measurement, Outcome
from cktune.service.answer import Answer
from cktune.service.rest.cache import AnswerCache
from cktune.service.schemas import ForgetRequest
from cktune.service.store import reading
from cktune.service.store.database import Database, DatabaseError
from cktune.service.store.forget import forget
from cktune.service.store.lookup import Setup, stored_json
from cktune.service.store.store import Store
from cktune.service.store.tables import metadata
from cktune.service.store.transfer import export_results, import_results
from fakes import ENVIRONMENT, JOB, stored_answer
from samples import DENOISER, GARBAGE, GEMM_XDL, GFX1030, HALF_COPY, SMALL
from servers import eventually

ASKED = {"problem": str(DENOISER), "arch": "gfx1030"}
BEST, STOCK = (Measurement(x, Outcome.OK, "", (ms,)) for x, ms in ((SMALL, 1.0), (HALF_COPY, 2.0)))


def win(store, best=BEST, stock=STOCK, problem=DENOISER, **where):
    environment = replace(ENVIRONMENT, **where)
    ids = store.record_final(problem, environment, [best, stock])
    store.save_winner(Answer(problem, environment, best, stock, 1, 1, 0), *ids)
    return environment


def exported(database):
    export_results(database, stream := io.StringIO())
    return io.StringIO(stream.getvalue())


@pytest.mark.each_database
def test_no_more_is_withdrawn_than_was_named(database, store):
    untimed = [replace(each, samples_ms=()) for each in (BEST, STOCK)]
    big = win(store, device="AMD Radeon RX 6900 XT", compute_units=80)
    small = win(store, device="AMD Radeon RX 6800", compute_units=60, compiler="gcc", ck="old")
    cpu = win(store, *untimed, backend="cpu", compute_units=80)
    win(store, arch="gfx1100"), win(store, problem=(other := replace(DENOISER, N=2)))

    def withdrawn(**named):
        reply = forget(database, ForgetRequest(**ASKED | named))
        return {each.environment: each.measurements for each in reply.withdrawn}

    for named, environments in [
        ({}, [big, small, cpu]),
        ({"arch": "RX6800"}, [small, cpu]),
        ({"compute_units": 80}, [big]),
        ({"backend": "cpu"}, [cpu]),
        ({"compiler": "gcc"}, [small]),
        ({"ck": "old"}, [small]),
        ({"epilogue": "bias"}, []),
        ({"instance": instance_line(GARBAGE)}, []),
    ]:
        assert withdrawn(dry_run=True, **named) == dict.fromkeys(environments, 2)
    assert withdrawn(backend="rocm") == {big: 2, small: 2}
    assert stored_answer(store, DENOISER, GFX1030).environment == cpu
    assert (withdrawn(), withdrawn()) == ({cpu: 2}, {})
    assert stored_answer(store, DENOISER, GFX1030) is None
    left = {(each.problem, each.environment.arch) for each in store.browse(None, [], None, 9)[0]}
    assert left == {(DENOISER, "gfx1100"), (other, "gfx1030")}


@pytest.mark.each_database
def test_the_server_stops_serving_a_result_at_once(store, new_service):
    win(store)
    with new_service() as service:

        def served(problem=DENOISER):
            found = service.get("/v1/best", params=ASKED | {"problem": str(problem)}).json()
            return found["match"], found["best"]["row"], found["speedup"]

        near = replace(DENOISER, N=2)
        assert [served(), served(near)] == [("exact", SMALL.row, 2), ("nearest", SMALL.row, None)]
        for bad in ({"instance": ""}, {"compiler": ""}, {"instanse": "x"}):
            assert service.post("/v1/forget", json=ASKED | bad).status_code == 422
        reply = service.post("/v1/forget", json=ASKED | {"instance": instance_line(SMALL)}).json()
        (one,) = reply["withdrawn"]
        assert (one["measurements"], one["winner"], one["time_ms"]) == (1, instance_line(SMALL), 1)
        assert served()[:2] == ("exact", HALF_COPY.row) and served(near)[1] == HALF_COPY.row
        service.post("/v1/forget", json=ASKED).raise_for_status()
        assert served()[0] == served(near)[0] == "predicted"


def test_the_command_says_what_it_withdrew_and_a_server_notices(
    cktune, store, launch, database_url
):
    win(store)
    asked = [str(DENOISER), "--arch=gfx1030"]
    server = f"--server={launch('serve', '--port=0', '--db', database_url).url}"
    listed = json.loads(cktune("forget", *asked, server, "--dry-run", "--json").stdout)
    assert (listed["dry_run"], listed["withdrawn"][0]["measurements"]) == (True, 2)
    row = cktune("best", *asked, server, "--format=row").stdout
    said = cktune("forget", *asked, "--instance", row).stdout
    assert "1 measurement on rocm, Some GPU" in said and f"1 ms: {instance_line(SMALL)}" in said
    eventually(lambda: HALF_COPY.row in cktune("best", *asked, server, "--format=row").stdout)
    assert [cktune("forget", *asked, server).returncode for _ in "12"] == [0, 1]


@pytest.mark.each_database
def test_a_withdrawal_travels_outlasts_an_old_backup_and_spares_later_results(
    database, store, tuned, tmp_path
):
    tuned()
    store.record(DENOISER, ENVIRONMENT, Measurement(SMALL, Outcome.CRASHED))
    backup = exported(database)
    forget(database, ForgetRequest(**ASKED))
    other = Database(str(tmp_path / "other.db"))
    import_results(other, exported(database))
    assert import_results(database, backup) == {}
    for each in (store, Store(other)):
        assert stored_answer(each, DENOISER, GFX1030) is None
        assert [x.outcome for x in each.latest(DENOISER, ENVIRONMENT).values()] == ["crashed"]
    other.close()
    assert tuned() == stored_answer(store, DENOISER, GFX1030)


def test_a_fault_stands_again_when_the_pass_that_cleared_it_is_withdrawn(database, store):
    store.record(DENOISER, ENVIRONMENT, Measurement(SMALL, Outcome.CRASHED))
    win(store)
    assert not store.faults(DENOISER, "gfx1030")
    forget(database, ForgetRequest(**ASKED))
    assert store.faults(DENOISER, "gfx1030")


@pytest.mark.each_database
@pytest.mark.parametrize(
    "bad",
    [{"instance": GARBAGE}, {"instance": GEMM_XDL}, {"samples_ms": ()}],
    ids=["illegal", "another op", "no samples"],
)
def test_a_stored_result_is_judged_before_it_is_served(store, new_service, tuned, bad):
    bad = replace(BEST, **bad)
    win(store, bad)
    win(store, stock=bad, problem=(other := replace(DENOISER, N=16)))
    with new_service() as service:
        for problem in (DENOISER, replace(DENOISER, N=2)):
            found = service.get("/v1/best", params=ASKED | {"problem": str(problem)}).json()
            assert found["best"]["row"] == HALF_COPY.row
        (listed,) = service.get("/v1/winners").json()["winners"]
    assert (listed["problem"]["text"], listed["stock"]) == (str(other), None)
    tuned()
    assert store.winners(DENOISER, "gfx1030")[0].best.ok


def test_no_damaged_cell_is_a_server_error(database, store, new_service, monkeypatch):
    warnings = []
    monkeypatch.setattr(reading, "warn_once", warnings.append)
    win(store)
    store.record(DENOISER, ENVIRONMENT, Measurement(GARBAGE, Outcome.WRONG))
    service = new_service()
    job = service.post("/v1/jobs", json=JOB).headers["location"]
    near = replace(DENOISER, N=2)
    for column in (c for table in metadata.sorted_tables for c in table.c if not c.primary_key):
        where = f"{column.table.name} where rowid = 1"
        for junk in ("{'", "[-1]", b"\xff"):
            update = f"update {where.replace(' ', f' set {column.name} = ? ', 1)}"
            with database.transaction() as connection:
                old = connection.exec_driver_sql(f"select {column.name} from {where}").scalar()
                connection.exec_driver_sql(update, (junk,))
            try:
                cache = AnswerCache(store)
                with cache.kept_fresh():
                    for problem in (DENOISER, near):
                        json.dumps(stored_json(store, problem, Setup(GFX1030), cache.compilers))
                for path in ("/v1/winners", "/v1/jobs", job):
                    assert service.get(path).status_code == 200, (column, junk)
                forget(database, ForgetRequest(**ASKED, dry_run=True))
                exported(database)
            except DatabaseError as error:
                assert "decode" in str(error)
            with database.transaction() as connection:
                connection.exec_driver_sql(update, (old,))
    assert {each.split()[2] for each in warnings if "damaged" in each} == {
        *("problem", "instance", "environment", "measurement", "winner")
    }


def test_a_damaged_fault_still_counts_and_a_damaged_winner_is_named(cktune, database, store):
    store.record(DENOISER, ENVIRONMENT, Measurement(GARBAGE, Outcome.WRONG))
    win(store)
    with database.transaction() as connection:
        connection.exec_driver_sql("update measurements set samples_ms = 'oops'")
    assert [each.measurement.instance for each in store.faults(DENOISER, "gfx1030")] == [GARBAGE]
    result = cktune("best", str(DENOISER), "--arch=gfx1030")
    assert result.returncode == 1 and "measurement 2 is left out" in result.stderr
