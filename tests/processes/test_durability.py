"""Crashes and full disks. `make soak` raises the number of crashes to 100."""

import random
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

from tests.support.data import LEAVES, blobs
from tests.support.soak import IS_SOAKING

KILLS = 100 if IS_SOAKING else 3
ROWS, LABELS = blobs(300, 40, 3)  # A version then spans many pages.


def assert_intact(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []


def test_kills_during_writes_lose_nothing_and_count_nothing_twice(serve, tmp_path):
    server, rng, sent = serve(), random.Random(0), []
    server.fit(ROWS, LABELS, variant="qda")

    def add(server, client, number):
        body = {"rows": ROWS[[number % 300]], "labels": LABELS[[number % 300]], "keep_versions": 5}
        return server.ok(
            "POST", "/models/m/update", body, headers={"Idempotency-Key": f"{client}-{number}"}
        )

    def write_until_killed(server, client):
        newest = 0
        for number in range(100_000):
            sent.append(number % 300)
            try:
                newest = add(server, client, number)["version"]
            except httpx.TransportError:
                return client, number, newest
        raise AssertionError("the server outlived its kill")

    for kill in range(KILLS):
        with ThreadPoolExecutor(4) as threads:
            clients = [threads.submit(write_until_killed, server, f"{kill}-{n}") for n in range(4)]
            time.sleep(rng.uniform(0.1, 0.4))
            server.kill()
        server.close()
        server = serve()
        interrupted = [client.result() for client in clients]
        assert server.get("/models/m")["version"] >= max(newest for _, _, newest in interrupted)
        for version in server.versions():
            statistics = server.get(f"/models/m@{version}/statistics")
            assert sum(statistics["counts"]) == 299 + version
            assert_allclose(server.posterior(ROWS[:2], f"m@{version}").sum(axis=1), 1)
        # Whether or not a request in flight was stored, its retry leaves it counted once.
        for client, number, _ in interrupted:
            add(server, client, number)
        assert sum(server.get("/models/m")["counts"]) == 300 + len(sent)

    server.fit(ROWS, LABELS, "whole", variant="qda", weights=1 + np.bincount(sent, minlength=300))
    assert_allclose(server.posterior(ROWS), server.posterior(ROWS, "whole"), atol=1e-9, rtol=0)
    assert_intact(tmp_path / "gda.db")


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file sizes")
def test_a_full_disk_is_a_clear_error_and_leaves_the_store_intact(serve, tmp_path):
    server = serve()
    server.fit(**LEAVES)
    process, unlimited = psutil.Process(server.process.pid), psutil.RLIM_INFINITY
    process.rlimit(psutil.RLIMIT_FSIZE, (500_000, unlimited))
    replies = [
        server.send("PUT", "/models/large", {"rows": ROWS, "labels": LABELS, "variant": "qda"})
        for _ in range(10)
    ]
    stored = [reply.json()["version"] for reply in replies if reply.is_success]
    assert stored and (replies[-1].status_code, replies[-1].json()["code"]) == (503, "storage_full")
    csv = {"content": b"1,2\n" * 13_000_000, "headers": {"Content-Type": "text/csv"}}
    for spooled in ({"files": {"file": ("rows.json", b" " * 20_000_000)}}, csv):
        assert server.refused(503, "PUT", "/models/m?target=2", **spooled)["code"] == "storage_full"
    assert server.predict([12, 16]) == ["oak"] and server.versions("large") == stored
    assert list(server.temporary.iterdir()) == []
    process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
    assert server.fit(ROWS, LABELS, "large")["version"] == len(stored) + 1
    assert_intact(tmp_path / "gda.db")
