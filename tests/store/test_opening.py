import fcntl
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from numpy.testing import assert_allclose

from gda_service.errors import SetupError
from gda_service.store import sqlite
from gda_service.store.opening import open_database
from gda_service.store.schema import REVISION_TABLE, metadata
from tests.support.api import in_process, paired_values
from tests.support.data import LEAVES, blobs

RELEASED = Path(__file__).with_name("released")


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_the_migrations_give_the_declared_tables(database):
    with closing(open_database(str(database))) as opened, opened.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": REVISION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_every_commit_is_synced(tmp_path):
    with closing(open_database(str(tmp_path / "gda.db"))) as opened, opened.writing() as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_servers_may_create_one_file_together(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        for opened in list(threads.map(open_database, [str(tmp_path / "gda.db")] * 4)):
            with closing(opened):
                assert opened.size() > 0


@pytest.mark.parametrize("kind", ["text", "one byte", "another program's", "newer"])
def test_a_file_that_we_do_not_understand_is_refused_untouched(tmp_path, kind):
    path = tmp_path / "gda.db"
    if kind == "newer":
        open_database(str(path)).close()
        run_sql(path, f"UPDATE {REVISION_TABLE} SET version_num = '9999'")
    elif kind == "another program's":
        run_sql(path, "CREATE TABLE alembic_version (version_num); CREATE TABLE customers (name)")
    else:
        path.write_text("x" if kind == "one byte" else "width,height\n" * 100)
    before = path.read_bytes()
    with pytest.raises(SetupError, match="not changed"):
        open_database(str(path))
    assert path.read_bytes() == before


@pytest.mark.parametrize("database", ["absent/gda.db", ".", "mysql://localhost/gda"])
def test_an_unusable_setting_is_explained(tmp_path, monkeypatch, database):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=r"folder|--database"):
        open_database(database)


def test_a_version_in_a_newer_format_is_not_misread(tmp_path):
    with in_process(tmp_path / "gda.db") as api:
        api.fit(**LEAVES)
    run_sql(tmp_path / "gda.db", "UPDATE gda_versions SET format = 99")
    with in_process(tmp_path / "gda.db") as api:
        assert (
            api.refused(503, "POST", "/models/m/predict", {"rows": [1, 2]})["code"]
            == "newer_format"
        )


def test_models_evicted_from_the_cache_come_back(tmp_path):
    rows, labels = blobs()
    with in_process(tmp_path / "gda.db", cache_bytes=1) as api:
        for name, scale in (("a", 1), ("b", 2)):
            api.fit(rows * scale, labels, name)
        for _ in range(2):
            assert_allclose(api.posterior(rows, "a"), api.posterior(rows * 2, "b"), atol=1e-12)


def assert_holds(actual, recorded):
    """Later releases may add fields, and another BLAS may round differently."""
    for found, value in paired_values(actual, recorded):
        if isinstance(value, float):
            assert found == pytest.approx(value, rel=1e-12, abs=1e-13)
        else:
            assert repr(found) == repr(value)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_released_database_opens_and_answers_as_it_did(tmp_path, name):
    shutil.copy(RELEASED / f"{name}.sqlite", tmp_path / "gda.db")
    with in_process(tmp_path / "gda.db") as api:
        for line in (RELEASED / f"{name}.jsonl").read_text().splitlines():
            method, path, body, reply = json.loads(line)
            assert_holds(api.ok(method, path, body), reply)


def test_a_format_1_model_learns_on_and_knows_its_ignored_features(tmp_path):
    shutil.copy(RELEASED / "format-1.sqlite", tmp_path / "gda.db")
    with in_process(tmp_path / "gda.db") as api:
        usual = np.array(api.get("/models/repaired/statistics")["means"][0])
        rows = [usual, usual + np.eye(5)[0], usual + np.eye(5)[3]]
        reply = api.post("posterior", rows, "repaired", include=["typicality"])
        assert reply["typicality"] == [pytest.approx(1), 0, 0]
        assert api.update([usual], reply["labels"][:1], "repaired")["counts"] == [5, 5]
        assert api.merge("both", "repaired@1", "repaired@2")["counts"] == [9, 10]


def test_every_format_1_model_can_be_updated_and_merged(tmp_path):
    shutil.copy(RELEASED / "format-1.sqlite", tmp_path / "gda.db")
    with in_process(tmp_path / "gda.db") as api:
        fitted = [model for model in api.get("/models")["items"] if model["counts"]]
        assert len(fitted) > 6
        for model in fitted:
            name, counts = model["name"], np.array(model["counts"])
            before = api.get(f"/models/{name}/statistics")
            # Its own means add weight, and leave the means and the scatter as they were.
            api.update(before["means"], model["classes"], name)
            api.merge(name, name, f"{name}@{model['version']}")
            after = api.get(f"/models/{name}/statistics")
            assert_allclose(after["counts"], 2 * counts + 1)
            assert_allclose(after["means"], before["means"], rtol=1e-13)
            assert_allclose(after["scatter"], 2 * np.array(before["scatter"]), atol=1e-9)


def test_no_write_overlaps_another_servers_commit_and_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    with in_process(tmp_path / "gda.db") as api, (tmp_path / "gda.db-lock").open() as others:
        fcntl.flock(others, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert api.refused(503, "PUT", "/models/m", LEAVES)["code"] == "database_unavailable"
        fcntl.flock(others, fcntl.LOCK_UN)
        assert api.fit(**LEAVES)["version"] == 1
        fcntl.flock(others, fcntl.LOCK_EX | fcntl.LOCK_NB)
