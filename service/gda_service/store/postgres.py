"""PostgreSQL, for replicas on several machines."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count

import sqlalchemy as sa

from gda_service.errors import SetupError
from gda_service.logs import logger
from gda_service.store import migrate
from gda_service.store.database import Database
from gda_service.store.schema import metadata, models

_POLL_SECONDS = 0.2
_MIGRATION_LOCK = int.from_bytes(b"gda-serv")
_DISK_FULL = "53100"
# Without these, libpq waits for minutes on a host that has gone silent. The URL overrides them.
_CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "application_name": "gda-service",
}
# Rows of `models` are never deleted and `writes` only grows, so the sum changes with every write
# without a shared counter that all writers would queue for.
_TOTAL_WRITES = sa.select(sa.func.sum(models.c.writes))


class PostgresDatabase(Database):
    def __init__(self, address: str) -> None:
        try:
            url = sa.make_url(address).set(drivername="postgresql+psycopg")
            self.engine = sa.create_engine(
                url.set(query={**_CONNECTION_DEFAULTS, **url.query}),
                # Writers lock a model's row, and must then see what the last holder committed.
                isolation_level="READ COMMITTED",
                pool_pre_ping=True,
                max_overflow=32,
                hide_parameters=True,
            )
            self._migrate()
        except ImportError:
            remedy = 'PostgreSQL needs the "postgres" extra: pip install ".[postgres]".'
            raise SetupError("missing_extra", remedy) from None
        except (sa.exc.ArgumentError, ValueError):
            form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
            raise SetupError(
                "invalid_setting", f"The database URL must look like {form}."
            ) from None
        except sa.exc.DBAPIError as error:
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

    def close(self) -> None:
        self._closing.set()
        self._poller.join(timeout=5)
        super().close()

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        try:
            return self.engine.connect()
        except sa.exc.OperationalError:
            self.reachable = False
            raise

    @contextmanager
    def _begin(self) -> Iterator[sa.Connection]:
        try:
            with self._connect() as connection, connection.begin():
                yield connection
        finally:
            # This replica sees its own writes at once, even one whose commit was not confirmed.
            self._generation = next(self._ticks)

    def _is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) == _DISK_FULL

    def _migrate(self) -> None:
        with self.engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if not migrate.is_current(connection):
                migrate.upgrade(connection)

    def _poll(self) -> None:
        seen: object = object()
        while not self._closing.wait(_POLL_SECONDS):
            try:
                with self.engine.connect() as connection:
                    total = connection.scalar(_TOTAL_WRITES)
            except sa.exc.SQLAlchemyError:
                if self.reachable:
                    logger.error("PostgreSQL is out of reach; cached models keep answering")
                self.reachable = False
                continue
            if total != seen or not self.reachable:
                seen, self._generation = total, next(self._ticks)
            if not self.reachable:
                logger.info("PostgreSQL is back")
            self.reachable = True
