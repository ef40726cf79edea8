"""No request can keep the server from the others, through real processes.

Each long job here would take minutes, so a test that ends has shown that it was stopped.
"""

import fcntl
import gzip
import io
import json
import os
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.api import metric_total
from tests.support.data import LEAVES, blobs
from tests.support.files import MEDIA_TYPES, written
from tests.support.processes import eventually

PARQUET = MEDIA_TYPES["parquet"]
NO_BOUND = {"GDA_MAX_OPERATIONS": str(10**16)}
# JSON this long is read in a helper process.
PADDING = b" " * 2**24
FOR_A_HELPER = orjson.dumps(LEAVES) + PADDING


@pytest.fixture(scope="module")
def ten_million_rows():
    content = written(pd.DataFrame({"x1": np.ones(10**7), "y": np.ones(10**7, "i1")}), "parquet")
    assert len(content) < 200_000
    return content


def fit_many_classes(server):
    server.fit(np.arange(20_000.0), np.arange(20_000) // 2, "many", variant="gnb")


def reply_on(connection):
    with connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


def answered(connections):
    return select.select(connections, [], [], 0)[0]


def test_long_predictions_block_no_fit_and_stop_when_abandoned(serve, ten_million_rows):
    server = serve(GDA_MAX_INFLIGHT_BYTES="8GB", **NO_BOUND)
    fit_many_classes(server)
    with ExitStack() as stack:
        request = "POST", "/models/many/predict", ten_million_rows, PARQUET
        waiting = [stack.enter_context(server.started(*request)) for _ in range(8)]
        eventually(server.is_busy)
        assert server.fit(*blobs(2000, 5, 3))["version"] == 1
        frame = written(pd.DataFrame({"x1": [2.4]}), "parquet")
        small = {"content": frame, "headers": {"Content-Type": PARQUET}}
        assert server.ok("POST", "/models/many/predict", **small)["labels"] == [1]
        assert not answered(waiting)
    eventually(lambda: not server.is_busy())
    assert metric_total(server, "gda_requests_total", status="400") == 8


@pytest.mark.parametrize("job", ["in a helper", "comparison", "merge"])
def test_other_abandoned_work_stops_too_and_stores_nothing(serve, job):
    server = serve(**NO_BOUND)
    if job == "in a helper":
        fit_many_classes(server)
        request = "POST", "/models/many/predict", orjson.dumps({"rows": [1] * 10**7})
    elif job == "comparison":
        rows, labels = blobs(2000, 200, 2)
        body = {"rows": rows.round(2).tolist(), "labels": labels.tolist(), "folds": 1000}
        request = "POST", "/compare?variants=gnb&variants=lda", orjson.dumps(body)
    else:
        server.fit(*blobs(20, 1000, 3), "wide", variant="qda")
        request = "POST", "/models/new/merge", orjson.dumps({"sources": ["wide"] * 1000})
    with server.started(*request) as connection:
        assert all(server.is_busy() for _ in range(3)) and not answered([connection])
    eventually(lambda: not server.is_busy(), seconds=15)
    assert not server.helpers() and server.send("GET", "/models/new").status_code == 404
    assert server.ok("PUT", "/models/m", content=FOR_A_HELPER)["version"] == 1


def test_work_that_a_small_body_hides_blocks_no_fit(serve):
    server = serve(**NO_BOUND)
    rows, labels = blobs(40, 200, 2)
    server.fit(rows, labels, "wide", variant="gnb")
    # Each number of gaps needs a table of tail probabilities.
    gappy = [[None] * n + [0] * (200 - n) for n in range(200)]
    body = orjson.dumps({"rows": gappy, "missing": "marginalize", "include": ["typicality"]})
    with ExitStack() as stack:
        request = "POST", "/models/wide/posterior", body
        waiting = [stack.enter_context(server.started(*request)) for _ in range(8)]
        eventually(server.is_busy)
        assert server.fit(**LEAVES)["version"] == 1 and not answered(waiting)
    eventually(lambda: not server.is_busy())


def test_a_compressed_batch_is_refused_before_it_is_unpacked(serve):
    server, file = serve(), io.BytesIO()
    server.fit(*blobs(300, 50, 10), variant="lda")
    batch = pa.record_batch(
        [pa.repeat(0.0, 4_000_000)] * 50, names=[f"x{j + 1}" for j in range(50)]
    )
    with pa.ipc.new_stream(
        file, batch.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write_batch(batch)
    request = {"content": file.getvalue(), "headers": {"Content-Type": MEDIA_TYPES["arrow"]}}
    assert (
        server.refused(413, "POST", "/models/m/posterior", **request)["code"]
        == "too_many_reply_cells"
    )
    with server.raw("PUT /models/a HTTP/1.1\nContent-Length: 2000000"):
        server.get("/health/live")
        assert server.refused(503, "POST", "/models/m/predict", **request)["code"] == "overloaded"


def test_bodies_that_are_only_declared_do_not_use_up_the_memory(serve):
    server = serve()
    server.fit(**LEAVES)
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(server.raw(f"PUT /models/a HTTP/1.1\nContent-Length: {127 << 20}"))
        assert len(server.predict([[12.0, 16.0]] * 100_000)) == 100_000


def test_unpacking_stops_when_the_client_leaves(serve):
    server = serve()
    packed = gzip.compress(b"1,2\n" * 25_000_000) * 40
    head = "PUT /models/m?target=2 HTTP/1.1\nContent-Type: text/csv\nContent-Encoding: gzip"
    with server.raw(f"{head}\nContent-Length: {len(packed)}") as upload:
        upload.sendall(packed)
        (file,) = eventually(lambda: list(server.temporary.iterdir()))
        unpacked = file.open("rb")
    with unpacked:
        eventually(lambda: not file.exists())
        assert unpacked.seek(0, io.SEEK_END) < 3e9


def test_a_pipelined_request_does_not_hide_that_the_client_left(serve, ten_million_rows):
    server = serve(**NO_BOUND)
    fit_many_classes(server)
    head = f"POST /models/many/predict HTTP/1.1\nContent-Type: {PARQUET}"
    with server.raw(f"{head}\nContent-Length: {len(ten_million_rows)}") as connection:
        connection.sendall(ten_million_rows + b"GET /models HTTP/1.1\r\nHost: localhost\r\n\r\n")
        eventually(server.is_busy)
    eventually(lambda: not server.is_busy(), seconds=15)


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
def test_a_slow_merge_is_not_starved_by_another_server_s_updates(serve, database):
    updater, merger = serve(database=database), serve(database=database)
    rows, labels = blobs(20, 150, 2)
    for name in ("m", "other"):
        updater.fit(rows, labels, name, variant="qda")
    with ThreadPoolExecutor(1) as thread:
        merging, n_updates = thread.submit(merger.merge, "m", "m", *["other"] * 200), 0
        while not merging.done():
            updater.update(rows[:1], labels[:1])
            n_updates += 1
    assert n_updates > 1 and merging.result()["parent"] > 1
    assert sum(updater.get("/models/m")["counts"]) == 201 * 20 + n_updates


def test_a_signal_to_the_whole_group_lets_a_helper_finish(serve):
    server = serve()
    server.ok("PUT", "/models/m", content=FOR_A_HELPER)
    (helper,) = server.helpers()
    helper.suspend()
    with server.started("PUT", "/models/m", FOR_A_HELPER) as write:
        os.killpg(server.process.pid, signal.SIGTERM)
        helper.resume()
        assert reply_on(write)[0] == 200
    server.process.wait(20)


def test_a_small_file_cannot_buy_more_arithmetic_than_the_limit(serve, ten_million_rows):
    server = serve()
    fit_many_classes(server)
    request = {"content": ten_million_rows, "headers": {"Content-Type": PARQUET}}
    for action in ("predict", "predict?missing=marginalize"):
        problem = server.refused(413, "POST", f"/models/many/{action}", **request)
        assert "GDA_MAX_OPERATIONS" in problem["detail"]


def test_long_merges_block_no_other_write_and_end_at_shutdown(serve):
    server = serve(GDA_SHUTDOWN_TIMEOUT="1", GDA_MAX_INFLIGHT_BYTES="8GB", **NO_BOUND)
    server.fit(*blobs(20, 700, 3), "wide", variant="qda")
    server.fit(**LEAVES)
    body = orjson.dumps({"sources": ["wide"] * 1000})
    with ExitStack() as stack:
        paths = ["/models/wide/merge", *(f"/models/n{number}/merge" for number in range(20))]
        merges = [stack.enter_context(server.started("POST", path, body)) for path in paths]
        eventually(server.is_busy)
        assert server.update([[8, 13]], ["oak"])["version"] == 2
        for name in ("m", "wide"):
            server.ok("PUT", f"/models/{name}/aliases/live", {"version": 1})
        assert not answered(merges)
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(20)
        assert {(s, body["code"]) for s, body in map(reply_on, merges)} == {(503, "shutting_down")}
    assert [(m["name"], m["version"]) for m in serve().get("/models")["items"]] == [
        ("m", 2),
        ("wide", 1),
    ]


def test_a_comparison_is_admitted_by_its_working_memory_not_by_its_body(serve):
    server = serve(GDA_MAX_INFLIGHT_BYTES="600MB")
    rows, labels = blobs(200, 600, 6)
    body = orjson.dumps({"rows": rows.tolist(), "labels": labels.tolist()})
    assert len(body) < 3e6
    with ExitStack() as stack:
        sent = [stack.enter_context(server.started("POST", "/compare", body)) for _ in range(4)]
        replies = sorted((status, reply.get("code")) for status, reply in map(reply_on, sent))
    assert replies == [(200, None), *[(503, "overloaded")] * 3]
    assert server.ok("POST", "/compare", content=body)["n_rows"] == 200


def test_a_helper_asks_for_its_working_memory_too(serve):
    server = serve(GDA_MAX_INFLIGHT_BYTES="150MB")
    fit_many_classes(server)
    body = orjson.dumps({"rows": [1] * 500}) + PADDING
    head = "PUT /models/a?target=y HTTP/1.1\nContent-Type: text/csv\nContent-Length: 99000000"
    with server.raw(head):
        server.get("/health/live")
        assert server.ok("POST", "/models/many/predict", content=body)["labels"] == [0] * 500
        problem = server.refused(503, "POST", "/models/many/posterior", content=body)
        assert problem["code"] == "overloaded"
    assert len(server.helpers()) == 1


def test_a_killed_helper_loses_only_its_own_job_and_the_queue_is_bounded(serve):
    server = serve(GDA_HELPER_PROCESSES="1", GDA_MAX_QUEUED_JOBS="2")
    server.ok("PUT", "/models/m", content=FOR_A_HELPER)
    (helper,) = server.helpers()
    helper.suspend()
    with ExitStack() as stack:
        jobs = [
            stack.enter_context(server.started("PUT", f"/models/n{number}", FOR_A_HELPER))
            for number in range(4)
        ]
        (extra,) = eventually(lambda: answered(jobs))
        status, problem = reply_on(extra)
        assert status == 503 and "GDA_MAX_QUEUED_JOBS" in problem["detail"]
        assert server.fit(**LEAVES)["version"] == 2 and server.predict([12, 16]) == ["oak"]
        helper.kill()
        replies = [reply_on(job) for job in jobs if job is not extra]
    assert sorted((s, r.get("code")) for s, r in replies) == [(201, None)] * 2 + [
        (503, "helper_died")
    ]


def test_the_requests_that_miss_the_cache_after_a_write_do_not_fill_a_queue(serve):
    server = serve()
    server.fit(*blobs(20, 700, 3), variant="qda")
    reader, body = serve(GDA_MAX_QUEUED_JOBS="1"), orjson.dumps({"rows": [0] * 700})
    with ExitStack() as stack:
        sent = [
            stack.enter_context(reader.started("POST", "/models/m/predict", body))
            for _ in range(40)
        ]
        assert {reply_on(connection)[0] for connection in sent} == {200}


def test_a_write_that_is_being_stored_at_shutdown_is_reported_as_stored(serve, tmp_path):
    server = serve(GDA_SHUTDOWN_TIMEOUT="1")
    server.fit(**LEAVES)
    with (tmp_path / "gda.db-lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with server.started("PUT", "/models/m", orjson.dumps(LEAVES)) as write:
            server.get("/health/live")
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: "Cancel 1 running task" in server.log())
            fcntl.flock(lock, fcntl.LOCK_UN)
            status, summary = reply_on(write)
    server.process.wait(20)
    assert (status, summary["version"], serve().versions()) == (200, 2, [1, 2])


@contextmanager
def cutting_a_commit(port, *, delivered):
    """A proxy's port. It drops the connection at the first commit of a version."""
    has_cut = threading.Event()

    def relay(client):
        with client, socket.create_connection(("127.0.0.1", port)) as database, suppress(OSError):
            is_writing = False
            while True:
                sender = select.select([client, database], [], [])[0][0]
                if not (data := sender.recv(1 << 16)):
                    return
                is_writing |= b"INSERT INTO gda_versions" in data
                if is_writing and b"COMMIT" in data and not has_cut.is_set():
                    has_cut.set()
                    if delivered:
                        database.sendall(data)
                        database.recv(1 << 16)
                    return
                (database if sender is client else client).sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    with ThreadPoolExecutor(1) as thread, socket.create_server(("127.0.0.1", 0)) as listener:
        thread.submit(accept)
        try:
            yield listener.getsockname()[1]
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
    assert has_cut.is_set()


@pytest.mark.parametrize(("delivered", "status"), [(True, 201), (False, 503)])
def test_a_commit_whose_answer_is_lost_is_reported_as_it_ended(serve, postgres, delivered, status):
    url = postgres.new_database()
    with cutting_a_commit(postgres.port, delivered=delivered) as port:
        server = serve(database=url.replace(f":{postgres.port}/", f":{port}/"))
        assert server.send("PUT", "/models/m", LEAVES).status_code == status
        assert len(server.get("/models")["items"]) == delivered
