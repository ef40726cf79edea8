"""Bodies that are large, slow or cut short, through a real server."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import orjson
import psutil
import pytest
from numpy.testing import assert_allclose

from tests.support.data import LEAVES, blobs, posterior, textbook
from tests.support.processes import eventually

ROWS, LABELS = blobs(120_000, 8, 6)  # 19 MB of JSON, which a helper process reads
LARGE = {"rows": ROWS, "labels": LABELS}


def test_a_helper_process_gives_the_same_answers_as_a_thread(serve):
    server = serve()
    server.fit(ROWS[:9000], LABELS[:9000])
    assert not server.helpers()
    padded = orjson.dumps({"rows": ROWS[:9000].tolist(), "labels": LABELS[:9000].tolist()})
    server.ok("PUT", "/models/helped", content=padded + b" " * 2**24)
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
        "120,000 rows" in server.refused(422, "PUT", "/models/m", LARGE | {"labels": [1]})["detail"]
    )
    assert list(server.temporary.iterdir()) == []


@pytest.mark.skipif(not Path("/proc").exists(), reason="it looks for deleted files in /proc")
def test_long_replies_wait_for_slow_readers_in_files_once_memory_is_taken(serve):
    server = serve()
    server.fit(*blobs(1000, 2, 100), variant="lda")
    body = orjson.dumps({"rows": blobs(20_000, 2)[0].tolist()})
    head = f"POST /models/m/posterior HTTP/1.1\nConnection: close\nContent-Length: {len(body)}"
    expected = server.send("POST", "/models/m/posterior", content=body).content
    assert 32 * 2**20 < len(expected) < 64 * 2**20

    def files():
        links = Path(f"/proc/{server.process.pid}/fd").iterdir()
        return sum(os.path.realpath(link).startswith(str(server.temporary)) for link in links)

    with ExitStack() as stack:
        readers = []
        for _ in range(3):
            connection = stack.enter_context(server.raw(head))
            connection.sendall(body)
            readers.append(stack.enter_context(connection.makefile("rb")))
            assert readers[-1].readline().startswith(b"HTTP/1.1 200")
        eventually(lambda: files() == 2)
        for reader in readers[1:]:
            assert reader.read().endswith(b"\r\n\r\n" + expected)
    eventually(lambda: files() == 0)
    assert list(server.temporary.iterdir()) == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_helpers_end_with_the_server(serve, how):
    server = serve()
    server.fit(**LARGE)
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
    server = serve(GDA_MAX_INFLIGHT_BYTES="80MB")
    head = "PUT /models/a?target=y HTTP/1.1\nContent-Type: text/csv\nContent-Length: 99000000"
    with server.raw(head) as upload:
        upload.sendall(bytes(20_000_000))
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
