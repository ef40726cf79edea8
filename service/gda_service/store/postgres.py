"""PostgreSQL, for replicas on several machines.

No session keeps any state, such as a prepared statement or a setting, so that PgBouncer can pool
them by transaction.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from typing import Any

import sqlalchemy as sa

from gda_service.errors import LockedError, SetupError, UnavailableError
from gda_service.logs import logger
from gda_service.store import migrate
from gda_service.store.database import UNREACHABLE, Database, storage_full, unreachable
from gda_service.store.schema import aliases, metadata, models, versions

_POLL_SECONDS = 0.2
# The poll is so light that a server which takes this long over it counts as frozen. Other
# statements may be silent for longer while the poll is answered.
_POLL_DEADLINE = 2
_STATEMENT_DEADLINE = 60
_MIGRATION_LOCK = int.from_bytes(b"gda-serv")
_IDLE_DEADLINE = 20
_DISK_FULL, _READ_ONLY, _NOT_PERMITTED, _LOCKED = "53100", "25006", "42501", "55P03"
# A table or its key is absent, as while a dump is restored; or the transaction was idle too long.
_INTERRUPTED = ("42P01", "42P10", "25P03")
# Without these, libpq waits for minutes on a host that has gone silent. The URL overrides them.
_CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "application_name": "gda-service",
}
# A replica that freezes inside a write loses its lock, and others do not wait long for that.
_BEGIN_WRITE = sa.text(
    "SELECT txid_current(), set_config('lock_timeout', '4s', true), "
    f"set_config('idle_in_transaction_session_timeout', '{_IDLE_DEADLINE}s', true)"
)
_TRANSACTION_STATUS = sa.text("SELECT txid_status(:id)")
_CONFIRMATION_SECONDS = 5
# A row's `xmax` is the transaction that is changing it.
_LOCK_HOLDER = sa.text(
    "SELECT pid, wait_event_type = 'Client' AS awaits_client, "
    "extract(epoch FROM clock_timestamp() - state_change) AS seconds "
    f"FROM pg_stat_activity JOIN {models.name} ON backend_xid = {models.name}.xmax "
    "WHERE name = :name AND application_name = current_setting('application_name')"
)
# The server must give up too, or abandoned polls would pile up behind a lock.
_POLL_SETTINGS = sa.text(
    "SELECT current_setting('transaction_read_only') = 'off', "
    f"set_config('statement_timeout', '{_POLL_DEADLINE}s', true)"
)
# Every write changes its model's row, so the sum changes without a shared counter that all writers
# would queue for.
_POLL = sa.select(
    sa.func.sum(models.c.writes),
    # pg_restore adds primary keys last, so this one exists only once it has finished.
    sa.func.to_regclass(sa.text(f"'{versions.name}_pkey'")).is_not(None),
    # These wait for any lock on their tables, as a request would.
    *(sa.exists().select_from(table).where(sa.false()) for table in (versions, aliases)),
)


class PostgresDatabase(Database):
    def __init__(self, address: str) -> None:
        self._is_writable = True
        self._responsive, self._probing = threading.Event(), threading.Lock()
        self._responsive.set()
        try:
            url = sa.make_url(address).set(drivername="postgresql+psycopg")
            url = url.set(query={**_CONNECTION_DEFAULTS, **url.query})
            self.engine = self._engine(url, self._gives_up, pool_pre_ping=True, max_overflow=32)
            # A new session is the only way to see some changes, such as a failover.
            self._polling = self._engine(url, lambda s: s > _POLL_DEADLINE, pool_recycle=10)
            self._migrate()
        except ImportError:
            remedy = 'PostgreSQL needs the "postgres" extra: pip install ".[postgres]".'
            raise SetupError("missing_extra", remedy) from None
        except sa.exc.ArgumentError, ValueError:
            form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
            raise SetupError(
                "invalid_setting", f"The database URL must look like {form}."
            ) from None
        except sa.exc.DBAPIError as error:
            self.engine.dispose()
            raise SetupError("cannot_open", f"Cannot use PostgreSQL: {error.orig}") from None
        self._ticks = count()
        self._generation = next(self._ticks)
        self._closing = threading.Event()
        self._poller = threading.Thread(target=self._poll, name="gda-poll", daemon=True)
        self._poller.start()

    def generation(self) -> int:
        return self._generation

    def size(self) -> int:
        sizes = [sa.func.pg_total_relation_size(sa.text(f"'{name}'")) for name in metadata.tables]
        with self.reading() as connection:
            return int(sum(connection.execute(sa.select(*sizes)).one()))

    def is_healthy(self) -> bool:
        return self.reachable and self._is_writable

    def is_worth_waiting_for(self, name: str) -> bool:
        with self.reading() as connection:
            if (holder := connection.execute(_LOCK_HOLDER, {"name": name}).first()) is None:
                return False
            # The server's own timeout misses a replica that froze halfway through a statement.
            if holder.awaits_client and holder.seconds > _IDLE_DEADLINE:
                return bool(connection.scalar(sa.select(sa.func.pg_terminate_backend(holder.pid))))
            return not (holder.awaits_client and holder.seconds > _POLL_DEADLINE)

    def close(self) -> None:
        self._closing.set()
        self._poller.join(timeout=5)
        self._polling.dispose()
        super().close()

    def _engine(self, url: sa.URL, gives_up: Callable[[float], bool], **pooling: Any) -> sa.Engine:
        from gda_service.store.postgres_connection import WatchedConnection

        # Writers lock a model's row, and must then see what the last holder committed.
        engine = sa.create_engine(
            url, isolation_level="READ COMMITTED", hide_parameters=True, **pooling
        )

        @sa.event.listens_for(engine, "do_connect")
        def connect(dialect: object, record: object, given: Any, named: Any) -> WatchedConnection:
            if engine is self.engine and not self._responsive.is_set():
                raise unreachable()
            connection = WatchedConnection.connect(*given, **named, prepare_threshold=None)
            connection.gives_up = gives_up
            if connection.info.parameter_status("client_encoding") == "SQL_ASCII":
                connection.close()
                raise SetupError(
                    "unsupported_encoding",
                    "This PostgreSQL database has the encoding SQL_ASCII, which does not say what "
                    "its text means. Use one made with: createdb -E UTF8 -T template0 NAME.",
                )
            return connection

        return engine

    def _gives_up(self, silence: float) -> bool:
        return silence > (_STATEMENT_DEADLINE if self._responsive.is_set() else _POLL_DEADLINE)

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        # A circuit breaker: while the server is frozen, one request at a time waits for the poll to
        # get through, and the others are refused at once.
        if not self._responsive.is_set() and self._probing.acquire(blocking=False):
            self._responsive.wait(_POLL_SECONDS)
            self._probing.release()
        if not self._responsive.is_set():
            raise unreachable()
        try:
            return self.engine.connect()
        except sa.exc.OperationalError:
            self.reachable = False
            raise

    @contextmanager
    def _begin(self, grows: bool) -> Iterator[sa.Connection]:
        try:
            with self._connect() as connection:
                transaction = connection.scalar(_BEGIN_WRITE)
                yield connection
                try:
                    connection.commit()
                except sa.exc.DBAPIError as error:
                    if not (error.connection_invalidated and self._was_committed(transaction)):
                        raise
            self.reachable = True
        finally:
            # This replica sees its own writes at once, even one whose commit was not confirmed.
            self._generation = next(self._ticks)

    def _was_committed(self, transaction: int) -> bool:
        """Ask on another connection, since the answer to a COMMIT was lost with its own."""
        deadline = time.monotonic() + _CONFIRMATION_SECONDS
        while time.monotonic() < deadline:
            with suppress(sa.exc.SQLAlchemyError, UnavailableError), self._connect() as connection:
                status = connection.scalar(_TRANSACTION_STATUS, {"id": transaction})
                if status in ("committed", "aborted"):
                    return bool(status == "committed")
            time.sleep(_POLL_SECONDS)
        raise UnavailableError(
            UNREACHABLE,
            "The database went out of reach while committing, so this write may have been stored. "
            "Look before you repeat it, unless it has an Idempotency-Key.",
        )

    def _explained(self, error: BaseException | None) -> UnavailableError | None:
        state = getattr(error, "sqlstate", None) or ""
        if state == _DISK_FULL:
            return storage_full()
        if state in (_READ_ONLY, _NOT_PERMITTED):
            # Sessions that were opened meanwhile may stay read-only after the cause has gone.
            self.engine.dispose()
            return UnavailableError(
                "database_read_only",
                "The database is read-only, or does not permit this, so nothing was stored. Point "
                "the server at the primary, as a user who may read and write its tables.",
            )
        if state == _LOCKED:
            return LockedError(UNREACHABLE, unreachable().detail)
        return unreachable() if state in _INTERRUPTED else None

    def _migrate(self) -> None:
        with self.engine.begin() as connection:
            if migrate.is_current(connection):
                return
        with self.engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if not migrate.is_current(connection):
                migrate.upgrade(connection)

    def _poll(self) -> None:
        seen: object = object()
        pause = _POLL_SECONDS
        while not self._closing.wait(pause):
            started, total = time.monotonic(), self._all_writes()
            # Open the circuit breaker only on a timeout: a quick failure costs requests little.
            if total is None and time.monotonic() - started >= _POLL_DEADLINE:
                self._responsive.clear()
                pause = 0
            else:
                self._responsive.set()
                pause = _POLL_SECONDS
            if total is None and self.reachable:
                logger.error("PostgreSQL is out of reach; cached models keep answering")
            elif total is not None and (total != seen or not self.reachable):
                seen, self._generation = total, next(self._ticks)
                if not self.reachable:
                    logger.info("PostgreSQL is back")
            self.reachable = total is not None

    def _all_writes(self) -> int | None:
        """None if the store cannot be used."""
        try:
            with self._polling.connect() as connection:
                self._is_writable = connection.execute(_POLL_SETTINGS).one()[0]
                total, is_whole, *_ = connection.execute(_POLL).one()
        except sa.exc.SQLAlchemyError, SetupError:
            return None
        return int(total or 0) if is_whole else None
