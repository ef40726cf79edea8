"""A SQLite store whose files are deleted, replaced or damaged, or whose disk is full."""

import shutil
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest

from tests.support.api import in_process
from tests.support.data import LEAVES, blobs
from tests.support.processes import run_command, with_small_disk

ROW = {"rows": [[7, 12]]}
WIDE = dict(zip(("rows", "labels"), blobs(300, 40, 3), strict=True)) | {"variant": "qda"}


def back_up(path):
    return run_command("backup", path.with_name("copy.db"), "--database", path)


def replace_folder(path):
    path.parent.rename(path.parent.with_name("moved"))
    shutil.copytree(path.parent.with_name("moved"), path.parent)


def overwrite(path):
    back_up(path)
    shutil.copyfile(path.with_name("copy.db"), path)


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.unlink(),
        lambda path: path.with_name("gda.db-wal").unlink(),
        replace_folder,
        overwrite,
    ],
    ids=["folder deleted", "file deleted", "log deleted", "folder replaced", "file overwritten"],
)
def test_no_write_is_acknowledged_into_a_file_that_is_gone(serve, tmp_path, harm):
    (path := tmp_path / "store/gda.db").parent.mkdir()
    server = serve(database=path)
    server.fit(**LEAVES)
    harm(path)
    assert server.get("/health/ready")["status"] == "degraded"
    for request in (("PUT", "/models/m", LEAVES), ("DELETE", "/models/m"), ("GET", "/models")):
        assert server.refused(503, *request)["code"] == "store_replaced"
    assert server.predict(ROW["rows"]) == ["oak"]
    if harm is overwrite:
        server.process.terminate()
        server.process.wait()
        assert path.read_bytes() == path.with_name("copy.db").read_bytes()


@pytest.mark.parametrize("made_by", ["backup", "copying the file"])
def test_a_backup_beside_an_old_log_is_refused_until_that_is_moved(serve, tmp_path, made_by):
    path, copy = tmp_path / "gda.db", tmp_path / "copy.db"
    with in_process(path) as api:
        api.fit(**LEAVES)
    back_up(path) if made_by == "backup" else shutil.copyfile(path, copy)
    with in_process(path) as api:
        for name in "abc":
            api.fit(**WIDE, name=name)
    server = serve()
    server.fit(**WIDE, name="a")
    server.kill()
    shutil.copyfile(copy, path)

    refusal = run_command("serve", "--database", path, "--port", 0)
    assert refusal.returncode == 2 and "gda.db-wal" in refusal.stderr
    assert "gda.db-wal" in run_command("backup", tmp_path / "new.db", "--database", path).stderr
    assert path.read_bytes() == copy.read_bytes()
    for ending in ("-wal", "-shm"):
        path.with_name(path.name + ending).unlink()
    assert [model["name"] for model in serve().get("/models")["items"]] == ["m"]


def test_a_damaged_page_is_named_and_spares_the_other_models(serve, tmp_path):
    path = tmp_path / "gda.db"
    with in_process(path) as api:
        api.fit(**LEAVES)
        api.fit(**WIDE, name="wide")
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT parameters FROM gda_versions WHERE name = 'wide'"
        within = path.read_bytes().index(connection.execute(query).fetchone()[0][9000:9016])
    with path.open("r+b") as file:
        file.seek(within // 4096 * 4096)
        file.write(b"\xff" * 4096)
    server = serve()
    for request in (("GET", "/models/wide/parameters"), ("DELETE", "/models/wide")):
        problem = server.refused(503, *request)
        assert problem["code"] == "store_damaged" and "backup" in problem["detail"]
    assert server.predict(ROW["rows"]) == ["oak"]
    assert server.get("/health/ready")["status"] == "degraded"
    assert "gda.db is damaged" in back_up(path).stderr
    server.fit(**LEAVES)
    server.kill()
    restarted = serve()
    assert restarted.get("/health/ready")["status"] == "degraded"
    assert restarted.versions() == [1, 2]


@pytest.mark.parametrize("column", ["parameters", "statistics", "description"])
@pytest.mark.parametrize("bit", [0, 7])
def test_so_is_one_flipped_bit_in_a_version_which_can_be_deleted(tmp_path, column, bit):
    path = tmp_path / "gda.db"
    with in_process(path) as api:
        api.fit(**LEAVES)
        api.fit(**LEAVES, name="other", variant="lda")
    with closing(sqlite3.connect(path)) as connection:
        query = f"SELECT CAST({column} AS BLOB) FROM gda_versions WHERE name = 'm'"
        (value,) = connection.execute(query).fetchone()
    content = bytearray(path.read_bytes())
    # In the manifest, this turns the label "oak" into another.
    content[content.index(value) + (value.index(b"oak") if b"oak" in value else 20)] ^= 1 << bit
    path.write_bytes(content)
    with in_process(path) as api:
        requests = [("GET", "/models/m/export"), ("POST", "/models/m/merge", {"sources": ["m"]})]
        requests += [("POST", "/models/m/predict", ROW)] * (column != "statistics")
        for request in requests:
            problem = api.refused(503, *request)
            assert problem["code"] == "version_damaged" and "m@1" in problem["detail"]
        api.ok("DELETE", "/models/m@1")
        assert [model["name"] for model in api.get("/models")["items"]] == ["other"]


def fill_and_delete(server):
    server.fit(**LEAVES)
    names = []
    for body in (WIDE, LEAVES):
        while (reply := server.send("PUT", f"/models/n{len(names)}", body)).is_success:
            names.append(reply.json()["name"])
        assert (reply.status_code, reply.json()["code"]) == (503, "storage_full")
    server.ok("PUT", "/models/m/aliases/live", {"version": 1}, headers={"Idempotency-Key": "k"})
    for name in names:
        server.ok("DELETE", f"/models/{name}")
    assert server.fit(**WIDE)["version"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file sizes")
def test_models_can_be_deleted_at_a_limit_on_file_sizes(serve):
    server = serve()
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (900_000, psutil.RLIM_INFINITY))
    fill_and_delete(server)


@pytest.mark.parametrize("size", ["2m", "16m"])
def test_and_on_a_disk_that_is_really_full(serve, tmp_path, size):
    (disk := tmp_path / "disk").mkdir()
    fill_and_delete(serve(database=disk / "gda.db", wrapper=with_small_disk(disk, size)))


def test_where_a_server_can_start_too(serve, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    with in_process(tmp_path / "gda.db") as api:
        api.fit(**LEAVES)
    fill = f'cp {tmp_path}/gda.db* {disk}; cat /dev/zero > {disk}/filler; exec "$@"'
    wrapper = [*with_small_disk(disk, "2m"), "sh", "-c", fill, "sh"]
    serve(database=disk / "gda.db", wrapper=wrapper).ok("DELETE", "/models/m")
