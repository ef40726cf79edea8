"""SQLite, in a file that any number of processes may share, or in memory."""

import fcntl
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from gda_service.errors import UnavailableError
from gda_service.logs import logger
from gda_service.store import migrate
from gda_service.store.database import Database, storage_full, unreachable
from gda_service.store.sqlite_files import (
    HOW_TO_RESTORE,
    OpenFiles,
    cannot_open,
    check_log,
    inspect,
    is_damage,
    make_room_to_open,
)

_BUSY_SECONDS = 10
_KEPT_LOG_BYTES = 64 << 20


class _Sqlite(Database):
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        # SQLite has one writer. Queueing here is fair, where its own busy handler sleeps and polls.
        self._writer = threading.RLock()
        self._writing: sa.Connection | None = None
        self._is_damaged = False

    def is_healthy(self) -> bool:
        return not self._is_damaged

    def size(self) -> int:
        with self.reading() as connection:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(connection.exec_driver_sql(query).scalar_one())

    @contextmanager
    def _begin(self, grows: bool) -> Iterator[sa.Connection]:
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

    def _explained(self, error: BaseException | None) -> UnavailableError | None:
        if is_damage(error):
            self._is_damaged = True
            return UnavailableError(
                "store_damaged",
                "The server's database file is damaged where this request needed it, so nothing "
                f"was changed. {HOW_TO_RESTORE}",
            )
        # A quota or a file size limit shows as a failed write, not as SQLITE_FULL.
        codes = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE
        return storage_full() if getattr(error, "sqlite_errorcode", None) in codes else None

    def _migrate(self) -> None:
        with self.writing() as connection:
            if not migrate.is_current(connection):
                migrate.upgrade(connection)


class MemoryDatabase(_Sqlite):
    """One connection, used by one thread at a time."""

    def __init__(self) -> None:
        connection = connect(":memory:")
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
    def _begin(self, grows: bool) -> Iterator[sa.Connection]:
        with self._writer, super()._begin(grows) as connection:
            self._writes += 1
            yield connection


class FileDatabase(_Sqlite):
    def __init__(self, path: Path, is_checked: bool) -> None:
        path = self._path = path.expanduser().resolve()
        super().__init__(
            sa.create_engine(
                "sqlite://",
                creator=lambda: connect(path),
                poolclass=sa.QueuePool,
                max_overflow=-1,
                pool_use_lifo=True,
                hide_parameters=True,
            )
        )
        make_room_to_open(path)
        self._is_damaged = not is_checked and check_log(path)
        current = path.exists() and inspect(path)
        try:
            # `data_version` reports other connections' commits, so this one never writes again.
            self._watcher = connect(path)
            _use_write_ahead_log(self._watcher)
            self._watcher.execute("PRAGMA data_version").fetchone()  # This opens the log.
            self._files = OpenFiles(path)
        except (sqlite3.Error, OSError) as error:
            raise cannot_open(path, error) from None
        self._watching = threading.Lock()
        if not current:
            self._migrate()

    def generation(self) -> int:
        try:
            with self._watching:
                version: int = self._watcher.execute("PRAGMA data_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise self._explained(error) or unreachable() from error
        return version

    def is_healthy(self) -> bool:
        return self._update_reachable() and super().is_healthy()

    def release_reserve(self) -> None:
        def checkpoint() -> None:
            with closing(connect(self._path)) as connection:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

        with self._exclusively():
            self._files.release_reserve(checkpoint)

    def close(self) -> None:
        if self._files.is_overwritten():
            return  # The last connection to close would write the old log into the new file.
        self._watcher.close()
        super().close()
        self._files.close()

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        self._check_in_place()
        return super()._connect()

    @contextmanager
    def _begin(self, grows: bool) -> Iterator[sa.Connection]:
        with self._exclusively():
            if grows:
                self._files.fill_reserve()
            with super()._begin(grows) as connection:
                yield connection
            self._check_in_place()

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        # A commit may end in a checkpoint, outside SQLite's own write lock. Before 3.51.3, another
        # process's write at that moment could corrupt the file (sqlite.org/wal.html#walresetbug).
        deadline = time.monotonic() + _BUSY_SECONDS
        with self._writer:
            self._check_in_place()
            self._lock_file(deadline)
            try:
                yield
            finally:
                fcntl.flock(self._files.lock, fcntl.LOCK_UN)

    def _lock_file(self, deadline: float) -> None:
        for _ in _attempts(deadline, pause=0.001):
            with suppress(BlockingIOError):
                return fcntl.flock(self._files.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        raise unreachable()

    def _update_reachable(self) -> bool:
        was_in_place, self.reachable = self.reachable, self._files.are_in_place()
        if was_in_place and not self.reachable:
            logger.error("The database's files were deleted or replaced")
        return self.reachable

    def _check_in_place(self) -> None:
        if not self._update_reachable():
            raise UnavailableError(
                "store_replaced",
                "The server's database was deleted or replaced while it was running, so nothing "
                "more can be stored or loaded. Put it back, or restart the server.",
            )


def connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    # Damaged text then fails its version's checksum, which says more than a decoding error.
    connection.text_factory = partial(str, errors="replace")
    # With a write-ahead log, only FULL syncs at every commit; macOS needs `fullfsync` besides.
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
        f"PRAGMA journal_size_limit = {_KEPT_LOG_BYTES};"
        # Some builds overwrite all that is deleted, which would need as much room in the log.
        "PRAGMA secure_delete = FAST;"
    )
    return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Two servers that create one file together can deadlock here, which skips the busy handler."""
    for is_last in _attempts(time.monotonic() + _BUSY_SECONDS, pause=0.01):
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchone()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or is_last:
                raise


def _attempts(deadline: float, pause: float) -> Iterator[bool]:
    """Each says whether it is the last."""
    while time.monotonic() < deadline:
        yield False
        time.sleep(pause)
    yield True
