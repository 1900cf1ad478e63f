"""`cktune export` and `cktune import`."""

import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.store.transfer import export_results, import_results
from cktune.solver import InputError
from fakes import stored_answer
from samples import DENOISER, GFX1030, HALF_COPY, SMALL

VERSION_1, VERSION_2, VERSION_3 = (
    (Path(__file__).parents[1] / f"migrations/export-{n}.jsonl").read_text() for n in (1, 2, 3)
)


def exported(database):
    stream = io.StringIO()
    export_results(database, stream)
    return stream.getvalue()


@pytest.mark.each_database
@pytest.mark.parametrize(
    ("text", "error"), [(VERSION_1, None), (VERSION_2, 1.25), (VERSION_3, 1.25)], ids="123"
)
def test_an_export_of_every_release_is_imported_whole_and_once(database, store, text, error):
    added = import_results(database, io.StringIO(text))
    assert added == {
        x: n for x in ("measurement", "withdrawal", "winner") if (n := text.count(f'"{x}"'))
    }
    answer = stored_answer(store, DENOISER, GFX1030, backend="cuda")
    assert (answer.best.instance, answer.stock.instance, answer.stock_open) == (SMALL, HALF_COPY, 2)
    assert (answer.best.samples_ms, answer.best.nvidia.registers) == ((1.0, 2.0, 3.0), 120)
    assert answer.best.error == error
    assert import_results(database, io.StringIO(text)) == {}


@pytest.mark.each_database
def test_old_results_do_not_displace_newer_ones(database, store, tuned):
    answer = tuned()
    import_results(database, io.StringIO(VERSION_1.replace('"created_at": 17', '"created_at": 7')))
    assert stored_answer(store, DENOISER, GFX1030) == answer
    assert answer.stock in store.latest(DENOISER, answer.environment).values()


def test_the_commands_move_results_to_postgresql(
    cktune, tuned, database, new_postgres_url, tmp_path
):
    answer, url = tuned(replace(DENOISER, N=2)), new_postgres_url()
    assert "Exported 6 measurements and 1 winners" in cktune("export", "out.jsonl").stderr
    text = (tmp_path / "out.jsonl").read_text()
    (tmp_path / "out.jsonl").write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    assert cktune("import", "out.jsonl", "--db", url).returncode == 0
    other = Database(url)
    assert stored_answer(Store(other), answer.problem, GFX1030) == answer
    assert exported(other) == text
    other.close()

    refused = cktune("export", "results.db")
    assert (refused.returncode, "overwritten" in refused.stderr) == (2, True)
    assert exported(database) == text


@pytest.mark.each_database
def test_a_faulty_file_changes_nothing_and_names_its_cause(database):
    empty = exported(database)
    *rows, end = VERSION_1.splitlines(keepends=True)
    for text, cause in [
        ("", "not that of a file from `cktune export`"),
        (VERSION_1.replace('"version": 1', '"version": 4'), "newer cktune"),
        ("".join(rows), "cut short"),
        ("".join([*rows[:-1], end]), "had 9 rows, but the file has 8"),
        (VERSION_1[:-40], "line 10: Invalid JSON"),
        (VERSION_1 * 2, "line 12: it follows the last line"),
        (VERSION_1.replace('"best_id": 1', '"best_id": 3'), "needs verified measurements"),
        (VERSION_1.replace('"best_id": 1', '"best_id": 7'), "no such measurement"),
        (VERSION_1.replace('"K1": 2', '"K1": "2>; int x"'), "line 4: instance: params: K1"),
        (VERSION_1.replace('"K1": 2, ', ""), "see K1"),
        (VERSION_1.replace('"K1": 2', '"K1": [2, 2]'), "K1 is S<2,2>"),
        (VERSION_1.replace('"dtype": "fp16"', '"dtype": "x>; int y"'), "no name"),
        (VERSION_1.replace('"dtype": "fp16"', '"dtype": "fp17"'), "fp17"),
        (VERSION_1.replace("[4.0]", "[NaN]"), "samples_ms"),
        (VERSION_1.replace('"flags": ""', r'"flags": "\nint x;"'), "flags"),
        (VERSION_1.replace('"MPerBlock": 16', '"MPerBlock": 32'), "line 10: .* breaks the rule"),
        (VERSION_1.replace('"MPerBlock": 128', '"MPerBlock": 32'), "breaks the rule"),
        (VERSION_1.replace("C=64", "C=63"), "breaks the rule"),
        (VERSION_1.replace("conv-fwd fp16", "conv-fwd fp32"), "breaks the rule"),
        (VERSION_1.replace(str(DENOISER), "gemm fp16 M=8 N=8 K=8"), "is for conv-fwd"),
        (VERSION_1.replace('"cuda"', '"rocm"').replace("[4.0]", "[]"), "has no samples"),
        (VERSION_1.replace('"cuda"', '"cpu"'), "takes no times"),
    ]:
        with pytest.raises(InputError, match=cause):
            import_results(database, io.StringIO(text))
        assert exported(database) == empty


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_changed_value_is_refused_or_leaves_the_store_readable(database, store, data):
    lines = list(map(json.loads, VERSION_1.splitlines()))
    line = data.draw(st.sampled_from(lines))
    values = st.none() | st.integers() | st.floats() | st.text() | st.lists(st.integers(-1, 1))
    line[data.draw(st.sampled_from(sorted(line)))] = data.draw(values)
    before = exported(database)
    try:
        import_results(database, io.StringIO("\n".join(map(json.dumps, lines))))
    except InputError:
        assert exported(database) == before
    else:
        winners, _ = store.browse(None, [], None, 100)
        assert json.dumps([each.to_json() for each in winners], allow_nan=False) != "[]"


def test_refused_rows_are_skipped_only_when_asked(cktune, store):
    text = VERSION_2.replace('"MPerBlock": 128', '"MPerBlock": 32')
    refused = cktune("import", "-", stdin=text)
    assert (refused.returncode, "--skip-refused" in refused.stderr) == (2, True)
    taken = cktune("import", "-", "--skip-refused", stdin=text)
    assert (taken.returncode, "Line 10 is skipped" in taken.stderr) == (1, True)
    assert "3 measurements and 0 winners" in taken.stderr
    assert stored_answer(store, DENOISER, GFX1030) is None


def test_an_empty_or_damaged_database_replaces_no_backup(cktune, database, tmp_path):
    (backup := tmp_path / "backup.jsonl").write_text(VERSION_1)
    assert "has no results" in cktune("export", backup).stderr
    import_results(database, io.StringIO(VERSION_1))
    with database.transaction() as connection:
        connection.exec_driver_sql("update measurements set samples_ms = '[1,' where id = 3")
    assert "measurement 3 is damaged" in cktune("export", backup).stderr
    assert backup.read_text() == VERSION_1
    assert cktune("export", "new.jsonl").returncode == 1
    saved = cktune("import", "new.jsonl", "--skip-refused", "--db=new.db")
    assert "2 measurements and 1 winners" in saved.stderr
