"""The `gda-service` command. Each subcommand imports what it needs, so that all start quickly."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gda_service.errors import SetupError
from gda_service.settings import Settings

app = typer.Typer(
    help="Fit, store and serve Gaussian Discriminant Analysis classifiers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _setting(name: str, text: str, *flags: str) -> typer.models.OptionInfo:
    """A flag that overrides an environment variable, which `Settings` reads."""
    default = Settings.model_fields[name].default
    option: typer.models.OptionInfo = typer.Option(
        *flags, help=f"{text} Also GDA_{name.upper()}.", show_default=default and str(default)
    )
    return option


_Database = Annotated[
    str | None, _setting("database", "A SQLite file, 'memory' or a postgresql:// URL.")
]


@app.command()
def serve(
    host: Annotated[str | None, _setting("host", "The address to listen on.")] = None,
    port: Annotated[int | None, _setting("port", "The port to listen on.")] = None,
    workers: Annotated[int | None, _setting("workers", "Server processes.")] = None,
    database: _Database = None,
    no_auth: Annotated[
        bool | None, _setting("no_auth", "Allow a public address with no key.", "--no-auth")
    ] = None,
    access_log: Annotated[
        bool | None, _setting("access_log", "Log every request.", "--access-log")
    ] = None,
) -> None:
    """Run the service."""
    from gda_service.api import server

    server.serve(
        Settings.load(
            host=host,
            port=port,
            workers=workers,
            database=database,
            no_auth=no_auth,
            access_log=access_log,
        )
    )


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The new file to write.")],
    database: _Database = None,
) -> None:
    """Copy a SQLite store to a new file, even while it is being written to."""
    from gda_service.store.backup import back_up
    from gda_service.store.opening import sqlite_path

    if (source := sqlite_path(Settings.load(database=database).database)) is None:
        raise SetupError(
            "not_a_file", "Only a SQLite file can be copied. For PostgreSQL, use pg_dump."
        )
    back_up(source.expanduser(), file)
    typer.echo(f"Wrote {file}. To restore it, serve with --database {file}.")


def main() -> None:
    # Building the other commands' many flags would delay the server's start.
    if sys.argv[1:2] != ["serve"]:
        from gda_service.cli import commands

        app.add_typer(commands.app)
    try:
        app()
    except SetupError as error:
        typer.echo(f"Error: {error.detail}", err=True)
        sys.exit(2)
