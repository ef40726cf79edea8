"""HTTP as other software speaks it."""

import http.client
import json
import select
import shutil
import socket
import subprocess
import time

import pytest

from gda_service.settings import Settings
from tests.support.data import LEAVES
from tests.support.files import upload

BODY = b'{"rows": [[7, 12]]}'
START = b"POST /models/m/predict HTTP/1.1\r\nHost: localhost\r\n"
UPGRADE = (
    START + b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
)
SIZED = b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n" % (len(BODY), BODY)


@pytest.fixture
def server(serve):
    server = serve(database="memory", GDA_UPLOAD_TIMEOUT="1", GDA_KEEP_ALIVE_TIMEOUT="4")
    server.fit(**LEAVES)
    return server


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def reply_on(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.load(reply)


def all_from(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_may_ask_for_http2(server, tmp_path):
    def curl(path, *arguments):
        command = ["curl", "-sS", "--noproxy", "*", "--http2", server.url + path, *arguments]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    assert curl("/models/m/predict", "--json", BODY)["labels"] == ["oak"]
    assert curl("/models/m")["version"] == 1
    (file := tmp_path / "rows.csv").write_text("x,y\n" + "1,a\n2,a\n" * 200_000)
    assert curl("/models/n?target=y", "-X", "PUT", "-F", f"file=@{file}")["counts"] == [400_000]


def test_an_upgrade_is_ignored_however_the_request_arrives(server):
    with connect(server) as connection:
        for request in (UPGRADE + SIZED, UPGRADE + CHUNKED + b"\r\n"):
            for cut in (1, len(UPGRADE), request.index(b"\r\n\r\n") + 4, len(request) - 1):
                connection.sendall(request[:cut])
                time.sleep(0.01)
                connection.sendall(request[cut:])
                assert reply_on(connection)[1]["labels"] == ["oak"]
        connection.sendall((UPGRADE + SIZED) * 2 + UPGRADE + b"Connection: close\r\n" + SIZED)
        assert all_from(connection).count(b'"labels":["oak"]') == 3
    with connect(server) as connection:
        connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\n\r\n")
        assert all_from(connection).startswith(b"HTTP/1.1 400")


def test_a_head_over_the_limit_is_refused_and_one_under_it_is_not(server):
    for size, expected in ((120_000, 200), (140_000, 431)):
        with connect(server) as connection:
            connection.sendall(START + b"Cookie: %b\r\n" % (b"x" * size) + SIZED)
            status, reply = reply_on(connection)
            assert status == expected
    assert "GDA_MAX_HEADER_BYTES" in reply["detail"]
    with connect(server) as connection:
        connection.sendall(b"GET /models?after=%b HTTP/1.1\r\n\r\n" % (b"x" * 70_000))
        assert reply_on(connection)[0] == 431


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"x"),
        (START + b"X: ", b"x"),
        (START, b"X: x\r\n"),
        (START + CHUNKED, b"X: x\r\n"),
    ],
    ids=["target", "one header", "many headers", "trailers"],
)
def test_endless_heads_are_cut_off(server, start, filler):
    with connect(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(start)
        for _ in range(500):
            connection.sendall(filler * (100_000 // len(filler)))
    assert server.predict([[7, 12]]) == ["oak"]


@pytest.mark.parametrize("after_a_request", [False, True])
def test_a_head_that_trickles_in_is_timed_out(server, after_a_request):
    with connect(server) as connection:
        if after_a_request:
            connection.sendall(START + SIZED)
            reply_on(connection)
        connection.sendall(START)
        for _ in range(50):
            if select.select([connection], [], [], 0.3)[0]:
                break
            connection.sendall(b"X: x\r\n")
        else:
            pytest.fail("each header won more time")
        assert reply_on(connection)[1]["code"] == "headers_stalled"


def test_so_is_one_that_is_left_unfinished_behind_a_request(server):
    with connect(server) as connection:
        connection.sendall(START + SIZED + START)
        assert b"headers_stalled" in all_from(connection)


def test_an_idle_connection_is_kept_for_as_long_as_the_setting_says(server):
    with connect(server) as silent, connect(server) as kept:
        for pause in (1.5, 0):
            kept.sendall(START + SIZED)
            assert reply_on(kept)[0] == 200
            time.sleep(pause)
        kept.sendall(b"\r\n")
        assert all_from(kept) == all_from(silent) == b""


def test_a_slow_retry_blocks_no_one(serve):
    server, key = serve(database="memory"), {"Idempotency-Key": "once"}
    request = upload("x,y\n" + f"1.{'0' * 60},a\n2,a\n" * 800_000, target="y", variant="gnb")
    request["headers"] |= key
    first = server.ok("PUT", "/models/large", **request)
    content = request["content"]
    head = f"PUT /models/large?target=y&variant=gnb HTTP/1.1\nContent-Length: {len(content)}"
    with server.raw(f"{head}\nContent-Type: text/csv\nIdempotency-Key: once") as retry:
        retry.sendall(content[:20_000_000])
        assert server.ok("PUT", "/models/m", LEAVES, timeout=10)["version"] == 1
        retry.sendall(content[20_000_000:])
        assert reply_on(retry) == (201, first)


def test_the_port_that_kubernetes_sets_for_a_service_is_ignored(monkeypatch):
    monkeypatch.setenv("GDA_PORT", "tcp://10.96.0.7:80")
    assert Settings.load().port == 8000
