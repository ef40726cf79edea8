"""Choose the back end that the `database` setting names."""

import re
from pathlib import Path

from gda_service.errors import SetupError, UnavailableError
from gda_service.settings import MEMORY
from gda_service.store.database import Database
from gda_service.store.postgres import PostgresDatabase
from gda_service.store.sqlite import FileDatabase, MemoryDatabase


def sqlite_path(database: str) -> Path | None:
    """The file that the setting names, if it names one."""
    return None if database in (MEMORY, ":memory:") or "://" in database else Path(database)


def open_database(database: str, *, is_checked: bool = False) -> Database:
    """Open it and run any migrations that are due. `is_checked` spares a worker the slow checks."""
    try:
        if database == MEMORY:
            return MemoryDatabase()
        if re.match(r"postgres(ql)?(\+\w+)?://", database):
            return PostgresDatabase(database)
        if path := sqlite_path(database):
            return FileDatabase(path, is_checked)
    except UnavailableError as error:
        raise SetupError(error.code, error.detail) from None
    raise SetupError(
        "invalid_setting", '--database must be a file\'s path, "memory" or a postgresql:// URL.'
    )
