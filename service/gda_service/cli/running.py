"""What every command shares: its client, its output, and how a failure ends it."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel
from rich.console import Console, RenderableType

from gda_service.cli.escaping import printable
from gda_service.cli.flags import spelt
from gda_service.cli.progress import upload_bar
from gda_service.client import Client, ServiceError, UnreachableError
from gda_service.client.bodies import query_of
from gda_service.errors import GdaError, SetupError
from gda_service.schemas.validation import read_options

_WIDTH_IN_A_FILE = 10_000


class Exit(IntEnum):
    FAULT = 1
    USAGE = 2
    REFUSED = 3
    NOT_FOUND = 4
    NOT_ALLOWED = 5
    UNAVAILABLE = 6
    CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


_BY_STATUS = {
    **dict.fromkeys((400, 409, 412, 413, 415, 422), Exit.REFUSED),
    **dict.fromkeys((401, 403), Exit.NOT_ALLOWED),
    404: Exit.NOT_FOUND,
    **dict.fromkeys((408, 503), Exit.UNAVAILABLE),
}
# For the errors whose own remedy is a route.
_REMEDIES = {
    "version_in_use": "--force",
    "delete_by_alias": "gda-service alias NAME ALIAS --remove",
    "model_not_found": "gda-service models",
    **dict.fromkeys(("version_not_found", "alias_not_found"), "gda-service models NAME"),
}


@contextmanager
def connected(
    url: str | None, options: Collection[str], uploading: Path | None = None
) -> Iterator[Client]:
    """A client, whose failures end the command with a message and a status."""
    try:
        with upload_bar(uploading) as progress, Client(url, retries=2, progress=progress) as client:
            yield client
    except GdaError as error:
        hint = ""
        if flags := [spelt(name) for name in options if f'"{name}"' in error.detail]:
            hint = f"\nOn the command line: {', '.join(flags)}."
        if remedy := _REMEDIES.get(error.code):
            hint = f"\nOn the command line: {remedy}."
        if isinstance(error, ServiceError) and error.status == 401:
            hint = "\nOn the command line, the key is read from GDA_API_KEY or GDA_READ_API_KEY."
        raise _failure(printable(error.detail) + hint, _status(error)) from None
    except OSError as error:
        raise _failure(printable(f"{error}."), Exit.FAULT) from None


def typed(schema: type[BaseModel], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Flags are text, which a query takes but a JSON body does not."""
    return read_options(schema, {}, query_of(flags)).model_dump(exclude_unset=True)


def show[S: BaseModel](
    reply: S, report: Callable[[S], Iterable[RenderableType]], as_json: bool
) -> None:
    if as_json:
        write(reply.model_dump_json(indent=2, ensure_ascii=True).encode() + b"\n")
        return
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    with console.capture() as captured:
        for part in report(reply):
            console.print(part)
    lines = (line.rstrip() + "\n" for line in captured.get().splitlines())
    write("".join(lines).encode(console.encoding, "backslashreplace"))


def write(content: bytes) -> None:
    """To standard output. A reader that has seen enough, as `head` soon has, is no error."""
    try:
        # A pipe that closes in the middle of a write shows only as a short count.
        rest = memoryview(content)
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(Exit.CLOSED_PIPE) from None


def _status(error: GdaError) -> Exit:
    if isinstance(error, UnreachableError) or error.code == "unexpected_reply":
        return Exit.UNAVAILABLE
    if isinstance(error, ServiceError):
        return _BY_STATUS.get(error.status, Exit.FAULT)
    return Exit.USAGE if isinstance(error, SetupError) else Exit.REFUSED


def _failure(message: str, status: Exit) -> typer.Exit:
    typer.echo(f"Error: {message}", err=True)
    return typer.Exit(status.value)
