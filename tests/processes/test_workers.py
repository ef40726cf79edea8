"""Several workers, when their surroundings fail."""

import shutil
from pathlib import Path

import psutil
import pytest

from tests.support.api import metric_total
from tests.support.data import LEAVES
from tests.support.files import upload
from tests.support.processes import eventually, is_listening, with_small_disk

ROW = {"rows": [[7, 12]]}


@pytest.fixture
def server(serve):
    server = serve("--workers", "2")
    eventually(lambda: server.log().count("startup complete") == 2)
    return server


def predict_often(server, name):
    for _ in range(20):
        assert server.fresh("POST", f"/models/{name}/predict", ROW).status_code == 200


def test_they_exit_when_their_parent_is_killed(server):
    workers = server.helpers()
    server.process.kill()
    eventually(lambda: not is_listening(server.port), seconds=20)
    eventually(
        lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers)
    )


def test_serving_and_counting_go_on_when_the_temporary_folder_is_cleaned(server):
    large = upload("x,y\n" + "1,a\n2,a\n" * 1_400_000, target="y", variant="gnb")
    large["headers"]["Connection"] = "close"
    server.fit(**LEAVES)
    for name in ("m", "n"):
        shutil.rmtree(server.temporary)
        assert server.fresh("PUT", f"/models/{name}", LEAVES).is_success
        predict_often(server, name)
        server.ok("PUT", "/models/large", **large | {"content": iter([large["content"]])})
    assert metric_total(server, "gda_predictions_total") == 40


def test_and_when_it_is_full(serve):
    server = serve("--workers", "2", wrapper=with_small_disk("$TMPDIR", "1m"))
    eventually(lambda: server.log().count("startup complete") == 2)
    with pytest.raises(OSError, match="No space"):
        Path(f"/proc/{server.process.pid}/root{server.temporary}/filler").write_bytes(
            bytes(2 << 20)
        )
    for number in range(5):
        body = {"rows": list(range(100)), "labels": list(range(100)), "variant": "diagonal_lda"}
        assert server.fresh("PUT", f"/models/m{number}", body).status_code == 201
        assert server.fresh("POST", f"/models/m{number}/predict", {"rows": body["rows"]}).is_success
    assert metric_total(server, "gda_predictions_total") == 500
    spooled = {"files": {"file": ("rows.csv", b"1,2\n" * 3_000_000)}}
    assert server.refused(503, "PUT", "/models/m?target=2", **spooled)["code"] == "storage_full"
    assert server.log().count("startup complete") == 2


def test_a_dead_workers_counts_stay_in_the_totals(server):
    server.fit(**LEAVES)
    for round_number in (1, 2, 3):
        predict_often(server, "m")
        for worker in server.helpers():
            worker.kill()
        started = 2 + 2 * round_number
        eventually(lambda started=started: server.log().count("startup complete") == started)
        assert metric_total(server, "gda_predictions_total") == 20 * round_number
