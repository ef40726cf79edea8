"""Bring a database's tables up to date, or refuse one that we do not understand."""

from pathlib import Path

import sqlalchemy as sa

from gda_service.errors import SetupError
from gda_service.store.schema import REVISION_TABLE

_SCRIPTS = Path(__file__).with_name("migrations")


def is_current(connection: sa.Connection) -> bool:
    """Whether no migration is due. It only reads, and refuses a newer release's database."""
    if not sa.inspect(connection).has_table(REVISION_TABLE):
        return False
    revision = connection.scalar(
        sa.select(sa.column("version_num")).select_from(sa.table(REVISION_TABLE))
    )
    if revision is None:
        raise SetupError(
            "incomplete_database",
            f"The table {REVISION_TABLE} is empty, as it is while a dump is being restored. Start "
            "again when that has finished.",
        )
    # Each script's name starts with its revision, which spares most starts Alembic's import.
    known = sorted(script.name.partition("_")[0] for script in _SCRIPTS.glob("versions/0*.py"))
    if revision not in known:
        raise SetupError(
            "newer_database",
            f"The database has schema {revision}, from a newer release; this one knows up to "
            f"{known[-1]}. Upgrade gda-service. The database was not changed.",
        )
    return bool(revision == known[-1])


def upgrade(connection: sa.Connection) -> None:
    """Run the migrations that are due, in the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")
