"""Copy a live SQLite store."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from gda_service.errors import SetupError
from gda_service.store.sqlite import connect
from gda_service.store.sqlite_files import damaged, inspect, is_damage


def back_up(source: Path, destination: Path) -> None:
    """As of one moment, to a new file that appears only when it is complete."""
    if not source.is_file():
        raise SetupError("cannot_open", f"There is no database at {source}. Check --database.")
    inspect(source.resolve())
    if destination.exists():
        raise SetupError("backup_exists", f"{destination} exists already. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
            partial = Path(folder, destination.name)
            with closing(connect(source)) as live:
                live.execute("VACUUM INTO ?", [str(partial)])
            # Older releases of SQLite do not sync what VACUUM INTO writes.
            _sync(partial)
            partial.rename(destination)
        _sync(destination.parent)
    except (OSError, sqlite3.Error) as error:
        # The error alone does not tell: a damaged page number can be reported as a full disk.
        if fault := _first_fault(source):
            raise damaged(source, fault) from None
        raise SetupError("backup_failed", f"Cannot write {destination}: {error}.") from None


def _first_fault(path: Path) -> str | None:
    try:
        with closing(connect(path)) as connection:
            verdict: str = connection.execute("PRAGMA integrity_check(1)").fetchone()[0]
    except sqlite3.Error as error:
        return str(error) if is_damage(error) else None
    return None if verdict == "ok" else verdict.splitlines()[-1]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
