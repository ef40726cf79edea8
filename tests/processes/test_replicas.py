"""Several workers, and several servers, on one store."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose

from gda_service.api import metrics
from tests.support.api import in_process, metric_total
from tests.support.data import LEAVES, blobs
from tests.support.processes import eventually
from tests.support.soak import IS_SOAKING

ROW = {"rows": [12, 16]}


def version_on(server, ref):
    return server.send("POST", f"/models/{ref}/predict", ROW).json().get("version")


def test_the_next_request_on_another_server_sees_every_change(serve):
    writer, reader = serve(), serve()
    for number in range(1, 30):
        writer.fit(**LEAVES)
        assert version_on(reader, "m") == version_on(reader, f"m@{number}") == number
        writer.ok("PUT", "/models/m/aliases/live", {"version": number})
        assert version_on(reader, "m@live") == number
    writer.ok("DELETE", "/models/m@29?force=true")
    assert [version_on(reader, ref) for ref in ("m", "m@29", "m@live")] == [28, None, None]


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
def test_racing_updates_through_two_workers_all_count(serve, database):
    server = serve("--workers", "2", database=database)
    eventually(lambda: server.log().count("startup complete") == 2)
    n = 1000 if IS_SOAKING else 200
    rows, labels = blobs(n + 30, 3, 3)
    server.fit(rows[n:], labels[n:], variant="qda")

    def update(i):
        reply = server.fresh("POST", "/models/m/update", {"rows": rows[[i]], "labels": labels[[i]]})
        assert reply.status_code == 200, reply.text
        return reply.json()["version"]

    with ThreadPoolExecutor(8) as clients:
        assert sorted(clients.map(update, range(n))) == list(range(2, n + 2))
    whole = server.fit(rows, labels, "whole", variant="qda")
    assert server.get(f"/models/m@{n + 1}")["counts"] == whole["counts"]
    assert_allclose(
        server.posterior(rows, f"m@{n + 1}"), server.posterior(rows, "whole"), atol=1e-9, rtol=0
    )
    writers = {
        line.split('"pid":')[1].split(",")[0]
        for line in server.log().splitlines()
        if "/update" in line
    }
    assert len(writers) == 2
    route = "/models/{name}/update"
    assert metric_total(server, "gda_requests_total", route=route, status="200") == n
    assert metric_total(server, "gda_request_duration_seconds_count", route=route) == n
    assert metric_total(server, "gda_rows_total", route=route) == n
    assert metric_total(server, "gda_predictions_total", model="whole") == n + 30
    assert metric_total(server, "gda_store_bytes") > 100 * n


def test_builds_that_overtake_each_other_all_count(tmp_path):
    with in_process(tmp_path / "gda.db") as first, in_process(tmp_path / "gda.db") as second:
        first.fit(**LEAVES)
        with ThreadPoolExecutor(4) as clients:
            list(clients.map(lambda api: api.update([[8, 13]], ["oak"]), [first, second] * 50))
        assert second.get("/models/m@101")["counts"] == [104, 3]


def test_metric_labels_are_bounded(leaves, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_MODEL_SERIES", 2)
    leaves.fit([1, 2, 3], ['quo"te\nline', "b", "c"], "odd")
    leaves.predict([[12, 16], [7, 12]])
    leaves.predict([1], "odd")
    leaves.predict([2, 3], "odd")
    leaves.send("BREW", "/no/such/path")
    assert metric_total(leaves, "gda_predictions_total", model="m", **{"class": "oak"}) == 2
    assert metric_total(leaves, "gda_predictions_total", **{"class": 'quo"te\nline'}) == 1
    assert metric_total(leaves, "gda_predictions_total", model="_other") == 2
    assert metric_total(leaves, "gda_requests_total", method="other", route="unmatched") == 1


def test_postgres_replicas_follow_each_other_and_survive_its_restart(serve, postgres):
    url = postgres.new_database()
    writer, reader = serve(database=url), serve(database=url)
    for number in (1, 2):
        writer.fit(**LEAVES)
        assert version_on(reader, f"m@{number}") == number
        eventually(lambda number=number: version_on(reader, "m") == number)
    writer.fit(**LEAVES, name="unread")

    postgres.stop()
    try:
        assert [version_on(server, "m") for server in (writer, reader)] == [2, 2]
        reply = writer.send("PUT", "/models/m", LEAVES)
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        reader.refused(503, "POST", "/models/unread/predict", ROW)
        eventually(lambda: reader.get("/health/ready")["status"] == "degraded")
        assert [version_on(reader, ref) for ref in ("m", "m@1")] == [2, 1]
        assert metric_total(reader, "gda_predictions_total") > 0
    finally:
        postgres.start()

    eventually(lambda: reader.get("/health/ready")["status"] == "ok")
    assert writer.update([[8, 13]], ["oak"])["version"] == 3
    eventually(lambda: version_on(reader, "m") == 3)
    writer.ok("DELETE", "/models/m")
    eventually(lambda: version_on(reader, "m@1") is None)


def test_an_update_follows_a_refit_that_another_server_made(serve):
    first, second = serve(), serve()
    first.fit(**LEAVES)
    second.fit([[1, 2, 3], [4, 5, 7]], [0, 0], variant="gnb")
    assert first.update([[2, 2, 2]], [0])["counts"] == [3]
    second.ok("DELETE", "/models/m")
    first.refused(404, "POST", "/models/m/update", {"rows": [[2, 2, 2]], "labels": [0]})
