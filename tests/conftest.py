import os
from contextlib import ExitStack, closing

# Test processes run side by side, so each takes one core. NumPy reads this when it is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from tests.support.api import in_process
from tests.support.data import LEAVES, VARIANTS
from tests.support.processes import Postgres, Server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def api():
    with in_process() as api:
        yield api


@pytest.fixture
def leaves(api):
    """A service whose model `m` is `qda` on the leaves."""
    api.fit(**LEAVES)
    return api


@pytest.fixture
def templates(monkeypatch):
    """Tables of a test's size are read as large ones are, by a template of their first record."""
    monkeypatch.setattr("gda_service.tables.json.records._FEWEST_BYTES", 15_000)


@pytest.fixture(params=VARIANTS)
def variant(request):
    return request.param


@pytest.fixture(scope="session")
def postgres():
    if not (programs := os.environ.get("GDA_POSTGRES_BIN")):
        pytest.skip("set GDA_POSTGRES_BIN to the folder that holds initdb")
    with closing(Postgres(programs)) as cluster:
        yield cluster


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return "memory" if request.param == "memory" else tmp_path / "gda.db"


@pytest.fixture
def stored(database):
    """A service on each back end in turn."""
    with in_process(database) as api:
        yield api


@pytest.fixture
def serve(tmp_path):
    """Starts real servers, by default all on one SQLite file."""
    with ExitStack() as stack:

        def start(*flags, database=tmp_path / "gda.db", **environment):
            return stack.enter_context(closing(Server(tmp_path, database, *flags, **environment)))

        yield start
