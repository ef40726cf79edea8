"""The files of a SQLite store: whether they are ours and sound, and room to delete from them."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

import sqlalchemy as sa

from gda_service.errors import SetupError
from gda_service.settings import MIB
from gda_service.store import migrate
from gda_service.store.schema import REVISION_TABLE

HOW_TO_RESTORE = (
    "To restore a backup: stop every server, move the database and its -wal and -shm files away, "
    "and copy the backup in."
)
# In the file's header, these two bytes say that it has a write-ahead log. A backup has none.
_MODE_OFFSET, _LOG_MODE = 18, b"\2\2"
_ROOM_TO_OPEN = MIB // 16
_ROOM_TO_DELETE = MIB // 4
_MOST_ROOM_TO_CHECKPOINT = 16 * MIB


def is_damage(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", None)
    if code is None:  # Python's own error for text that is not UTF-8.
        return isinstance(error, sqlite3.OperationalError)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def make_room_to_open(path: Path) -> None:
    """Even reading needs a `-shm` file, so on a full disk give it some of the reserve."""
    with suppress(OSError):
        if shutil.disk_usage(path.parent).free < _ROOM_TO_OPEN:
            lock = Path(f"{path}-lock")
            os.truncate(lock, max(lock.stat().st_size - _ROOM_TO_OPEN, 0))


def check_log(path: Path) -> bool:
    """Refuse a log that belongs to another file, and return whether damage was found otherwise.

    SQLite cannot tell whose a write-ahead log is, and a checkpoint would corrupt the file for good.
    """
    if not (_log_size(path) and path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file:
        is_backup = not _uses_log(file)
    is_damaged = is_backup or first_fault(path) is not None
    if is_backup or (is_damaged and first_fault(path, with_log=False) is None):
        raise SetupError(
            "store_damaged",
            f"{path} does not belong with {path.name}-wal, as when a backup is copied over a "
            f"database whose server did not stop cleanly. It was not changed. {HOW_TO_RESTORE}",
        )
    return is_damaged


def first_fault(path: Path, *, with_log: bool = True) -> str | None:
    """It reads the whole file."""
    try:
        with closing(_read_only(path, with_log)) as connection:
            verdict: str = connection.execute("PRAGMA integrity_check(1)").fetchone()[0]
    except sqlite3.Error as error:
        return str(error) if is_damage(error) else None
    return None if verdict == "ok" else verdict.splitlines()[-1]


def inspect(path: Path) -> bool:
    """Whether an existing file is up to date. It is opened read-only, as it may not be ours."""
    engine = sa.create_engine("sqlite://", creator=lambda: _read_only(path), poolclass=sa.NullPool)
    try:
        with engine.connect() as connection:
            names = connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars().all()
            # SQLite takes a file of one byte for an empty database.
            if REVISION_TABLE in names or (not names and path.stat().st_size % 512 == 0):
                return migrate.is_current(connection)
            reason = "it holds other data"
    except sa.exc.DatabaseError as error:
        if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_NOTADB:
            failure = damaged if is_damage(error.orig) else cannot_open
            raise failure(path, error.orig) from None
        reason = str(error.orig)
    raise SetupError(
        "foreign_database",
        f"{path} is not a gda-service database ({reason}). It was not changed. Give --database "
        "another path.",
    )


def cannot_open(path: Path, cause: object) -> SetupError:
    return SetupError(
        "cannot_open",
        f"Cannot open {path}: {cause}. Check that its folder exists, is writable and has room.",
    )


def damaged(path: Path, cause: object) -> SetupError:
    return SetupError("store_damaged", f"{path} is damaged ({cause}). {HOW_TO_RESTORE}")


class OpenFiles:
    """Those of a store that is in use. SQLite goes on writing to them even if they are deleted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.lock = Path(f"{path}-lock").open("ab", buffering=0)  # noqa: SIM115
        # Kept open, since closing any descriptor of a file drops the process's locks on it.
        self._database = path.open("rb", buffering=0)
        self._identities = self._find_identities()

    def are_in_place(self) -> bool:
        """Whether none has been deleted or replaced, and no backup copied over the database."""
        try:
            return self._find_identities() == self._identities and not self.is_overwritten()
        except OSError:
            return False

    def is_overwritten(self) -> bool:
        """Whether a backup has been copied over the database itself."""
        return not _uses_log(self._database)

    def fill_reserve(self) -> None:
        """A delete needs room in the log, so hold some in the lock file, as far as there is any."""
        wanted = _ROOM_TO_DELETE + min(_log_size(self._path), _MOST_ROOM_TO_CHECKPOINT)
        if (lacking := wanted - os.fstat(self.lock.fileno()).st_size) > 0:
            with suppress(OSError):
                self.lock.write(os.urandom(lacking))  # Some file systems would compress zeros.

    def release_reserve(self, checkpoint: Callable[[], None]) -> None:
        """In two steps, since a checkpoint that fails uses up all the free space."""
        self.lock.truncate(min(_ROOM_TO_DELETE, os.fstat(self.lock.fileno()).st_size))
        with suppress(sqlite3.Error):
            checkpoint()
        self.lock.truncate(0)

    def close(self) -> None:
        self._database.close()
        self.lock.close()

    def _find_identities(self) -> list[tuple[int, int]]:
        found = (os.stat(f"{self._path}{end}") for end in ("", "-wal", "-shm", "-lock"))  # noqa: PTH116
        return [(status.st_dev, status.st_ino) for status in found]


def _uses_log(database: BinaryIO) -> bool:
    return os.pread(database.fileno(), len(_LOG_MODE), _MODE_OFFSET) == _LOG_MODE


def _log_size(path: Path) -> int:
    try:
        return Path(f"{path}-wal").stat().st_size
    except OSError:
        return 0


def _read_only(path: Path, with_log: bool = True) -> sqlite3.Connection:
    mode = "mode=ro" if with_log else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{mode}", timeout=60, uri=True)
