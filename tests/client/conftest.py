from contextlib import closing

import pytest

from gda_service.client import Client
from tests.support.processes import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("client"), "memory")) as server:
        yield server


@pytest.fixture
def sent():
    """Every request that `client` has made."""
    return []


@pytest.fixture
def client(server, sent):
    with Client(server.url, event_hooks={"request": [sent.append]}, trust_env=False) as client:
        yield client
        for model in list(client.models()):
            client.delete(model.name, force=True)
