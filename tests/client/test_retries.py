import pickle

import httpx
import pytest

from gda_service.client import Client, ServiceError, UnreachableError
from tests.support.data import LEAVES

BUSY = {"status": 503, "title": "", "code": "busy", "detail": "Later.", "errors": [], "new": 1}


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr("gda_service.client.transport.time.sleep", waits.append)
    return waits


class LosesTheFirstReply(httpx.HTTPTransport):
    attempts = 0

    def handle_request(self, request):
        reply = super().handle_request(request)
        self.attempts += 1
        if self.attempts == 1:
            reply.close()
            raise httpx.ReadError("lost")
        return reply


def answering(*replies, **options):
    queue = list(replies)
    return Client(transport=httpx.MockTransport(lambda _: queue.pop(0)), **options)


def test_a_write_whose_reply_is_lost_is_made_once(server, client, waits, tmp_path):
    client.fit("m", **LEAVES)
    (path := tmp_path / "more.csv").write_text("width,height,kind\n8,13,oak\n")
    with Client(server.url, transport=LosesTheFirstReply()) as flaky:
        assert flaky.update("m", path, target="kind").counts == [5, 3]
        assert len(waits) == 1 and client.describe("m").counts == [5, 3]
        assert flaky.update("m", path, target="kind").counts == [6, 3]


def test_a_busy_server_is_given_the_time_it_asks_for(waits):
    busy = httpx.Response(503, json=BUSY, headers={"Retry-After": "7"})
    assert answering(busy, busy, httpx.Response(200, json={"status": "ok"})).health().status == "ok"
    assert len(waits) == 2 and min(waits) >= 7
    with pytest.raises(ServiceError, match="Later") as caught:
        answering(busy, busy, retries=1).health()
    assert pickle.loads(pickle.dumps(caught.value)).status == 503


@pytest.mark.parametrize("status", [502, 504])
def test_a_proxys_passing_failure_is_retried(waits, status):
    failure, success = (
        httpx.Response(status, text="<html>"),
        httpx.Response(200, json={"status": "ok"}),
    )
    assert answering(failure, success).health().status == "ok"
    assert len(waits) == 1


@pytest.mark.parametrize("status", [200, 302, 500])
def test_another_servers_reply_is_named_as_such(waits, status):
    with pytest.raises(ServiceError, match=f"answered {status}"):
        answering(httpx.Response(status, text="<html>")).health()
    assert not waits


def test_no_reply_names_the_address_but_no_secret(waits):
    def refuse(request):
        raise httpx.ConnectError("refused")

    client = Client("http://me:secret@localhost:1", transport=httpx.MockTransport(refuse))
    with pytest.raises(UnreachableError, match="http://localhost:1"):
        client.health()
    assert len(waits) == 4 and waits == sorted(waits)


def test_fields_that_a_newer_server_adds_are_ignored(server):
    summary = server.fit(**LEAVES, name="newer")
    server.ok("DELETE", "/models/newer")
    summary["new"] = summary["options"]["new"] = 1
    assert answering(httpx.Response(200, json=summary)).describe("newer").counts == [4, 3]
