import pytest

from gda_service.api.app import ENDPOINTS
from gda_service.api.http.guards import Access
from tests.support.api import in_process
from tests.support.data import LEAVES

WRITER, READER = {"Authorization": "Bearer write-key"}, {"Authorization": "bearer read-key"}
ROW = {"rows": [[12, 16]]}


@pytest.fixture
def locked():
    with in_process(api_key="write-key", read_api_key="read-key") as api:
        api.ok("PUT", "/models/m", LEAVES, headers=WRITER)
        yield api


def test_only_health_and_general_descriptions_are_open(locked):
    opened = set()
    for endpoint in ENDPOINTS:
        path = endpoint.path.format(ref="m", name="m", alias="a", version="1")
        reply = locked.send(endpoint.method, path)
        if reply.status_code == 401:
            assert reply.headers["www-authenticate"] == "Bearer"
        else:
            opened.add(path)
    assert opened == {
        "/variants",
        "/health/live",
        "/health/ready",
        "/v2/health/live",
        "/v2/health/ready",
    }
    assert all(locked.send("GET", path).is_success for path in ("/docs", "/openapi.json"))


def test_the_read_key_allows_all_that_stores_nothing(locked):
    before = locked.ok("GET", "/models", headers=READER)
    for endpoint in ENDPOINTS:
        path = endpoint.path.format(ref="m", name="m", alias="a", version="1")
        status = locked.send(endpoint.method, path, endpoint.example, headers=READER).status_code
        assert status != 401 and (status == 403) == (endpoint.access is Access.WRITE)
    assert locked.ok("GET", "/models", headers=WRITER) == before


@pytest.mark.parametrize(
    "header", [b"Bearer wrong", b"Bearer", b"write-key", b"Basic write-key", b"Bearer \xff"]
)
def test_other_credentials_are_refused(locked, header):
    locked.refused(401, "POST", "/models/m/predict", ROW, headers={"Authorization": header})


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:3000"},
        {"Host": "rebound.example"},
        {
            "Host": "rebound.example",
            "Origin": "http://rebound.example",
            "Sec-Fetch-Site": "same-origin",
        },
        {"Host": "localhost.rebound.example"},
    ],
)
def test_other_sites_are_refused(leaves, headers):
    leaves.refused(403, "POST", "/models/m/predict", ROW, headers=headers)
    leaves.refused(403, "DELETE", "/models/m", headers=headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost"},
        {"Host": "[::1]:8000"},
        {
            "Host": "127.0.0.1:8000",
            "Origin": "https://proxy.example",
            "Sec-Fetch-Site": "same-origin",
        },
        {"Origin": "http://proxy.example", "X-Forwarded-Host": "proxy.example"},
    ],
)
def test_our_own_pages_are_served(leaves, headers):
    assert leaves.ok("POST", "/models/m/predict", ROW, headers=headers)["labels"] == ["oak"]


def test_a_link_from_another_site_opens_the_docs_but_no_model(leaves):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert leaves.send("GET", "/docs", headers=link).is_success
    leaves.refused(403, "GET", "/models/m", headers=link)


def test_a_key_or_a_setting_allows_other_host_names(locked):
    assert locked.send("GET", "/models", headers=READER | {"Host": "gda.example"}).is_success
    with in_process(allowed_hosts="a.example, GDA.example") as api:
        assert api.send("GET", "/models", headers={"Host": "gda.example:80"}).is_success
