"""Bodies that are large, slow or cut short, through a real server."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import psutil
import pytest
from numpy.testing import assert_allclose

from tests.support.data import LEAVES, blobs, posterior, textbook
from tests.support.processes import eventually

ROWS, LABELS = blobs(90_000, 8, 6)  # 14 MB of JSON, and a reply of 11 MB
LARGE = {"rows": ROWS, "labels": LABELS}
# One boolean keeps the rows from being read a piece at a time.
IRREGULAR = LARGE | {"rows": [*ROWS[:-1].tolist(), [True, *ROWS[-1, 1:].tolist()]]}


def test_a_helper_process_gives_the_same_answers_as_a_thread(serve):
    server = serve()
    server.fit(**LARGE | {"rows": np.array(IRREGULAR["rows"])})
    assert not server.helpers()
    server.fit(**IRREGULAR, name="helped")
    assert server.helpers()
    assert server.get("/models/helped/parameters") == server.get("/models/m/parameters")


def test_large_requests_at_once_are_all_answered_exactly(serve):
    server = serve()
    server.fit(**LARGE)
    body = {"content": orjson.dumps({"rows": ROWS.tolist(), "model": "m"})}
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(lambda _: server.ok("POST", "/posterior", **body), range(3)))
    expected = posterior(ROWS, *textbook(ROWS, LABELS, "qda"))
    for reply in replies:
        assert_allclose(reply["probabilities"], expected, atol=1e-11)
    assert (
        "90,000 rows" in server.refused(422, "PUT", "/models/m", LARGE | {"labels": [1]})["detail"]
    )
    assert list(server.temporary.iterdir()) == []


def test_small_requests_go_on_while_a_helper_is_stuck_and_its_death_is_a_503(serve):
    server = serve(GDA_HELPER_PROCESSES="1")
    server.fit(**IRREGULAR, name="large")
    (helper,) = server.helpers()
    helper.suspend()
    with ThreadPoolExecutor(1) as threads:
        stuck = threads.submit(server.refused, 503, "PUT", "/models/large", IRREGULAR)
        size = len(json.dumps({"rows": ROWS.tolist()}, separators=",:"))
        eventually(lambda: any(file.stat().st_size > size for file in server.temporary.iterdir()))
        for _ in range(20):
            server.fit(**LEAVES)
            assert server.predict([12, 16]) == ["oak"] and server.get("/health/ready")
        assert not stuck.done()
        helper.kill()
        assert stuck.result()["code"] == "helper_died"
    assert server.fit(**IRREGULAR, name="large")["version"] == 2


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_helpers_end_with_the_server(serve, how):
    server = serve()
    server.fit(**IRREGULAR)
    (helper,) = server.helpers()
    server.process.send_signal(how)
    server.process.wait(30)
    assert eventually(lambda: not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE)


def test_too_large_a_body_is_refused_unread_or_as_it_arrives(serve):
    server = serve(GDA_MAX_JSON_BYTES="13MiB")
    with server.raw(f"PUT /models/m HTTP/1.1\nContent-Length: {14 << 20}") as upload:
        assert upload.recv(100).startswith(b"HTTP/1.1 413")
    chunks = (b" " * 2**20 for _ in range(14))
    assert server.refused(413, "PUT", "/models/m", content=chunks)["code"] == "too_many_json_bytes"
    assert list(server.temporary.iterdir()) == []


def test_heavy_work_beyond_the_bound_is_told_to_retry(serve):
    server = serve(GDA_MAX_INFLIGHT_BYTES="20MB")
    head = "PUT /models/a?target=y HTTP/1.1\nContent-Type: text/csv\nContent-Length: 99000000"
    with server.raw(head):
        eventually(lambda: list(server.temporary.iterdir()))
        reply = server.send("PUT", "/models/b", LARGE)
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        server.fit(**LEAVES)
    # The dropped connection gives its share back, and leaves nothing behind.
    eventually(lambda: not list(server.temporary.iterdir()))
    server.fit(**LARGE, name="b")
    assert [item["name"] for item in server.get("/models")["items"]] == ["b", "m"]


@pytest.mark.parametrize(("kind", "length"), [("application/json", 1000), ("text/csv", 10**9)])
def test_a_stalled_upload_times_out(serve, kind, length):
    server = serve(GDA_UPLOAD_TIMEOUT="0.3")
    with server.raw(
        f"PUT /models/m?target=y HTTP/1.1\nContent-Type: {kind}\nContent-Length: {length}"
    ) as upload:
        upload.sendall(b'{"rows": [')
        assert upload.recv(100).startswith(b"HTTP/1.1 408")
