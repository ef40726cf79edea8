"""Copy a live SQLite store."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from gda_service.errors import SetupError
from gda_service.store.sqlite import connect
from gda_service.store.sqlite_files import check_log, damaged, first_fault, inspect


def back_up(source: Path, destination: Path) -> None:
    """As of one moment, to a new file that appears only when it is complete."""
    if not source.is_file():
        raise SetupError("cannot_open", f"There is no database at {source}. Check --database.")
    check_log(source.resolve())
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
        if fault := first_fault(source.resolve()):
            raise damaged(source, fault) from None
        raise SetupError("backup_failed", f"Cannot write {destination}: {error}.") from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
