"""PostgreSQL as it is really run: pooled, restored, frozen and read-only."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psycopg
import pytest

from gda_service.errors import SetupError
from gda_service.store.opening import open_database
from tests.support.api import in_process
from tests.support.data import LEAVES
from tests.support.processes import PGBOUNCER, eventually

ROW, MORE = {"rows": [[7, 12]]}, {"rows": [[8, 13]], "labels": ["oak"]}
# Far above the deadlines, and far below for ever.
PATIENCE = httpx.Timeout(20)


def status(server):
    return server.get("/health/ready")["status"]


def leaves_called(first, second):
    return {"rows": LEAVES["rows"], "labels": [first] * 4 + [second] * 3}


@pytest.mark.parametrize("writer", ["the same server", "another server"])
def test_a_number_reused_after_a_restore_never_means_the_lost_model(serve, postgres, writer):
    url = postgres.new_database()
    server = serve(database=url)
    other = server if writer == "the same server" else serve(database=url)
    server.fit(**LEAVES)
    postgres.run("pg_dump", "--clean", "--file=dump.sql", url)
    assert server.fit(**leaves_called("lost", "gone"))["version"] == 2
    assert server.predict(ROW["rows"]) == server.predict(ROW["rows"], "m@2") == ["lost"]

    postgres.run("psql", "--single-transaction", "--file=dump.sql", url)
    assert other.fit(**leaves_called("ash", "elm"))["version"] == 2
    updated = server.update([[8, 13]], ["ash"])
    assert (updated["classes"], updated["counts"], updated["parent"]) == (["ash", "elm"], [5, 3], 2)
    assert server.predict(ROW["rows"]) == server.predict(ROW["rows"], "m@2") == ["ash"]


def test_a_replica_that_only_reads_notices_a_restore_and_a_refit_between_two_polls(serve, postgres):
    url = postgres.new_database()
    reader, writer = serve(database=url), serve(database=url)
    writer.fit(**LEAVES)
    postgres.run("pg_dump", "--clean", "--file=dump.sql", url)
    writer.fit(**leaves_called("lost", "gone"))
    eventually(lambda: reader.predict(ROW["rows"]) == ["lost"])
    postgres.run("psql", "--single-transaction", "--file=dump.sql", url)
    writer.fit(**leaves_called("ash", "elm"))
    eventually(lambda: reader.predict(ROW["rows"]) == ["ash"], seconds=10)


def test_while_it_is_frozen_cached_models_answer_and_the_rest_are_refused(serve, postgres):
    server = serve(database=postgres.new_database())
    server.http.timeout = PATIENCE
    server.fit(**LEAVES)  # Its next request would check it against the database.
    with postgres.frozen(), ThreadPoolExecutor(45) as clients:
        requests = [("PUT", f"/models/m{n % 20}", LEAVES) for n in range(30)]
        requests += [("GET", "/models"), ("POST", "/models/absent/predict", ROW)] * 7
        refusals = [clients.submit(server.refused, 503, *request) for request in requests]
        assert server.predict(ROW["rows"]) == ["oak"]
        assert {refusal.result()["code"] for refusal in refusals} == {"database_unavailable"}
        assert status(server) == "degraded"
        assert server.send("GET", "/metrics").is_success
    eventually(lambda: status(server) == "ok")
    assert server.update(**MORE)["version"] == 2


def test_a_replica_stuck_inside_a_write_blocks_only_that_model_and_not_for_long(serve, postgres):
    url = postgres.new_database()
    server = serve(database=url)
    server.http.timeout = PATIENCE
    server.fit(**LEAVES)
    with closing(open_database(url)) as replica, replica.writing() as stuck:
        assert stuck.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == "20s"
        stuck.exec_driver_sql("UPDATE gda_models SET writes = writes")
        with ThreadPoolExecutor(40) as clients:
            blocked = [
                clients.submit(server.refused, 503, *request)
                for request in [("POST", "/models/m/update", MORE), ("PUT", "/models/m", LEAVES)]
                * 20
            ]
            assert server.fit(**LEAVES, name="other")["version"] == 1
            assert server.predict(ROW["rows"]) == ["oak"]
            assert not any(request.done() for request in blocked)
            assert {request.result()["code"] for request in blocked} == {"database_unavailable"}
    assert server.update(**MORE)["version"] == 2


def test_a_replica_that_is_slow_is_waited_for(postgres):
    url = postgres.new_database()
    with in_process(url) as api, closing(open_database(url)) as replica:
        api.fit(**LEAVES)
        with ThreadPoolExecutor() as client, replica.writing() as slow:
            slow.exec_driver_sql("UPDATE gda_models SET writes = writes")
            update = client.submit(api.update, **MORE)
            slow.exec_driver_sql("SELECT pg_sleep(5)")
        assert update.result()["version"] == 2


def test_one_that_froze_halfway_through_a_statement_loses_its_lock(postgres, monkeypatch):
    url = postgres.new_database()
    monkeypatch.setattr("gda_service.store.postgres._IDLE_DEADLINE", 1)
    with (
        in_process(url) as api,
        closing(psycopg.connect(url, application_name="gda-service")) as stuck,
    ):
        api.fit(**LEAVES)
        stuck.execute("UPDATE gda_models SET writes = writes")
        os.write(stuck.fileno(), b"Q\0\0\1\0SELECT")
        assert api.update(**MORE)["version"] == 2


def test_an_outage_does_not_bring_back_what_this_server_changed(postgres):
    url = postgres.new_database()
    with in_process(url) as api:
        for name in ("m", "m", "gone", "kept"):
            api.fit(**LEAVES, name=name)
        api.ok("PUT", "/models/m/aliases/live", {"version": 1})
        assert [api.predict(ROW["rows"], ref) for ref in ("m@live", "gone")] == [["oak"]] * 2
        api.ok("PUT", "/models/m/aliases/live", {"version": 2})
        api.ok("DELETE", "/models/gone")
        with psycopg.connect(url) as maintenance:
            maintenance.execute("LOCK TABLE gda_versions")
            assert api.predict(ROW["rows"], "kept") == ["oak"]
            for ref in ("m@live", "gone"):
                api.refused(503, "POST", f"/models/{ref}/predict", ROW)
            assert status(api) == "degraded"


def test_a_restore_that_is_under_way_is_an_outage(postgres):
    url = postgres.new_database()
    with in_process(url) as api:
        api.fit(**LEAVES)
        postgres.run("pg_dump", "--format=custom", "--file=dump", url)
        postgres.run("psql", "-qc", "DROP SCHEMA public CASCADE; CREATE SCHEMA public", url)
        for section in ("pre-data", "data", "post-data"):
            eventually(lambda: status(api) == "degraded")
            api.refused(503, "PUT", "/models/m", LEAVES)
            assert api.predict(ROW["rows"]) == ["oak"]
            postgres.run("pg_restore", f"--section={section}", f"--dbname={url}", "dump")
        assert api.fit(**LEAVES)["version"] == 2


@pytest.mark.skipif(not PGBOUNCER, reason="needs pgbouncer")
def test_no_write_fails_behind_pgbouncer(serve, postgres):
    with postgres.pgbouncer(postgres.new_database()) as url:
        server = serve(database=url)

        def work(name):
            server.fit(**LEAVES, name=name)
            for _ in range(40):
                server.update(**MORE, name=name)
            return server.versions(name)

        with ThreadPoolExecutor(8) as clients:
            assert list(clients.map(work, "abcdefgh")) == [list(range(1, 42))] * 8


def test_a_read_only_database_serves_and_refuses_writes(postgres):
    url = postgres.new_database()
    with in_process(url) as api:
        api.fit(**LEAVES)
    change = f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only ="
    postgres.run("psql", "-c", f"{change} on", url)
    with in_process(url) as api:
        assert api.predict(ROW["rows"]) == ["oak"]
        for request in (("PUT", "/models/m", LEAVES), ("DELETE", "/models/m")):
            assert api.refused(503, *request)["code"] == "database_read_only"
        eventually(lambda: status(api) == "degraded")
        postgres.run(
            "psql", "-c", "SET default_transaction_read_only = off", "-c", f"{change} off", url
        )
        assert api.fit(**LEAVES)["version"] == 2


def test_sql_ascii_is_refused_and_a_narrow_encoding_holds_any_label(postgres):
    flags = "--template=template0", "--locale=C"
    with pytest.raises(SetupError, match=r"SQL_ASCII.*UTF8"):
        open_database(postgres.new_database("--encoding=SQL_ASCII", *flags))
    with in_process(postgres.new_database("--encoding=LATIN1", *flags)) as api:
        api.fit(**leaves_called("楓", "érable"))
        assert api.get("/models/m")["classes"] == ["érable", "楓"]


@pytest.mark.parametrize("scheme", ["postgresql+psycopg", "postgresql+psycopg2", "postgres"])
def test_a_url_may_name_a_driver(postgres, scheme):
    with in_process(postgres.new_database().replace("postgresql", scheme)) as api:
        assert api.fit(**LEAVES)["version"] == 1
