"""SQLite, in a file that any number of processes may share, or in memory."""

import fcntl
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from gda_service.errors import SetupError
from gda_service.store import migrate
from gda_service.store.database import Database, unreachable
from gda_service.store.schema import REVISION_TABLE

_BUSY_SECONDS = 60
_KEPT_LOG_BYTES = 64 << 20


class _Sqlite(Database):
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        # SQLite has one writer. Queueing here is fair, where its own busy handler sleeps and polls.
        self._writer = threading.RLock()
        self._writing: sa.Connection | None = None

    def size(self) -> int:
        with self.reading() as connection:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(connection.exec_driver_sql(query).scalar_one())

    @contextmanager
    def _begin(self) -> Iterator[sa.Connection]:
        with self._writer:
            # Always the same connection: a commit by any other would empty its page cache.
            connection = self._writing = self._writing or self.engine.connect()
            try:
                with connection.begin():
                    # With the lock taken first, a transaction never fails halfway for want of it.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    yield connection
            except sa.exc.DBAPIError:
                # After a failed commit, SQLite may or may not have ended the transaction.
                self._writing = None
                connection.close()
                raise

    def close(self) -> None:
        if self._writing:
            self._writing.close()
        super().close()

    def _is_full(self, error: BaseException | None) -> bool:
        # A quota or a file size limit shows as a failed write, not as SQLITE_FULL.
        codes = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE
        return getattr(error, "sqlite_errorcode", None) in codes

    def _migrate(self) -> None:
        with self.writing() as connection:
            if not migrate.is_current(connection):
                migrate.upgrade(connection)


class MemoryDatabase(_Sqlite):
    """One connection, used by one thread at a time."""

    def __init__(self) -> None:
        connection = _connect(":memory:")
        super().__init__(
            sa.create_engine(
                "sqlite://",
                creator=lambda: connection,
                poolclass=sa.StaticPool,
                hide_parameters=True,
            )
        )
        self._writes = 0
        self._migrate()

    def generation(self) -> int:
        return self._writes

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with self._writer, self.engine.connect() as connection:
            yield connection

    @contextmanager
    def _begin(self) -> Iterator[sa.Connection]:
        with self._writer, super()._begin() as connection:
            self._writes += 1
            yield connection


class FileDatabase(_Sqlite):
    def __init__(self, path: Path) -> None:
        path = path.expanduser().resolve()
        super().__init__(
            sa.create_engine(
                "sqlite://",
                creator=lambda: _connect(path),
                poolclass=sa.QueuePool,
                max_overflow=-1,
                pool_use_lifo=True,
                hide_parameters=True,
            )
        )
        current = path.exists() and _inspect(path)
        try:
            # `data_version` reports other connections' commits, so this one never writes again.
            self._watcher = _connect(path)
            _use_write_ahead_log(self._watcher)
            self._turn = Path(f"{path}-lock").open("ab")  # noqa: SIM115
        except (sqlite3.Error, OSError) as error:
            raise SetupError(
                "cannot_open",
                f"Cannot open {path}: {error}. Check that its folder exists and is writable.",
            ) from None
        self._watching = threading.Lock()
        if not current:
            self._migrate()

    def generation(self) -> int:
        try:
            with self._watching:
                version: int = self._watcher.execute("PRAGMA data_version").fetchone()[0]
        except sqlite3.OperationalError as error:
            raise unreachable() from error
        return version

    def close(self) -> None:
        self._watcher.close()
        super().close()
        self._turn.close()

    @contextmanager
    def _begin(self) -> Iterator[sa.Connection]:
        # A commit may end in a checkpoint, outside SQLite's own write lock. Before 3.51.3, another
        # process's write at that moment could corrupt the file (sqlite.org/wal.html#walresetbug).
        with self._writer:
            self._wait_for_turn()
            try:
                with super()._begin() as connection:
                    yield connection
            finally:
                fcntl.flock(self._turn, fcntl.LOCK_UN)

    def _wait_for_turn(self) -> None:
        for _ in _attempts(pause=0.001):
            with suppress(BlockingIOError):
                return fcntl.flock(self._turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
        raise unreachable()


def back_up(source: Path, destination: Path) -> None:
    """Copy a live store, as of one moment, to a new file that appears only when complete."""
    if not source.is_file():
        raise SetupError("cannot_open", f"There is no database at {source}. Check --database.")
    _inspect(source.resolve())
    if destination.exists():
        raise SetupError("backup_exists", f"{destination} exists already. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
            partial = Path(folder, destination.name)
            with closing(_connect(source)) as live:
                live.execute("VACUUM INTO ?", [str(partial)])
            # Older releases of SQLite do not sync what VACUUM INTO writes.
            _sync(partial)
            partial.rename(destination)
        _sync(destination.parent)
    except (OSError, sqlite3.Error) as error:
        raise SetupError("backup_failed", f"Cannot write {destination}: {error}.") from None


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    # With a write-ahead log, only FULL syncs at every commit; macOS needs `fullfsync` besides.
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
        f"PRAGMA journal_size_limit = {_KEPT_LOG_BYTES};"
    )
    return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Two servers that create one file together can deadlock here, which skips the busy handler."""
    for is_last in _attempts(pause=0.01):
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchone()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or is_last:
                raise


def _attempts(pause: float) -> Iterator[bool]:
    """For as long as SQLite would wait for a lock; each says whether it is the last."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline:
        yield False
        time.sleep(pause)
    yield True


def _inspect(path: Path) -> bool:
    """Whether an existing file is up to date. It is opened read-only, as it may not be ours."""
    engine = sa.create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(f"{path.as_uri()}?mode=ro", _BUSY_SECONDS, uri=True),
        poolclass=sa.NullPool,
    )
    try:
        with engine.connect() as connection:
            names = connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars().all()
            # SQLite takes a file of one byte for an empty database.
            if REVISION_TABLE in names or (not names and path.stat().st_size % 512 == 0):
                return migrate.is_current(connection)
            reason = "it holds other data"
    except sa.exc.DatabaseError as error:
        reason = str(error.orig)
    raise SetupError(
        "foreign_database",
        f"{path} is not a gda-service database ({reason}). It was not changed. Give --database "
        "another path.",
    )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
