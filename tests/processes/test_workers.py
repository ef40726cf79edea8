"""Several workers, when their surroundings fail."""

import shutil
import sys

import psutil
import pytest

from tests.support.api import metric_total
from tests.support.data import LEAVES
from tests.support.files import upload
from tests.support.processes import eventually, is_listening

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


@pytest.mark.skipif(sys.platform != "linux", reason="reads other processes' mappings")
def test_no_mapped_file_is_in_the_temporary_folder_where_a_full_disk_would_crash_them(server):
    server.fit(**LEAVES)
    predict_often(server, "m")
    mapped = [mapping.path for worker in server.helpers() for mapping in worker.memory_maps()]
    assert mapped and not [path for path in mapped if path.startswith(str(server.temporary))]


def test_a_dead_workers_counts_stay_in_the_totals(server):
    server.fit(**LEAVES)
    for round_number in (1, 2, 3):
        predict_often(server, "m")
        for worker in server.helpers():
            worker.kill()
        started = 2 + 2 * round_number
        eventually(lambda started=started: server.log().count("startup complete") == started)
        assert metric_total(server, "gda_predictions_total") == 20 * round_number
