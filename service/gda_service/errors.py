"""Every error that a caller can cause or must handle, and helpers to word them."""

import difflib
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MAX_CAUSES = 10
_MAX_QUOTED_CHARACTERS = 60
_MAX_COMPARED_NAMES = 2000


class Cause(NamedTuple):
    """One faulty place in a request."""

    loc: tuple[str | int, ...]
    message: str


class GdaError(Exception):
    """`code` is stable, for programs. `detail` says what is wrong, where, and what to do."""

    def __init__(self, code: str, detail: str, causes: Sequence[Cause] = ()) -> None:
        self.code = code
        self.detail = detail
        self.causes = tuple(causes[:MAX_CAUSES])
        # Pickle rebuilds an exception from `args`, which is how one leaves a helper process.
        super().__init__(code, detail, self.causes)

    def __str__(self) -> str:
        return self.detail


class UnreadableError(GdaError):
    """The body is not what its media type says."""


class UnauthenticatedError(GdaError):
    """A key is needed, and none of ours was given."""


class ForbiddenError(GdaError):
    """The caller may not do this."""


class NotFoundError(GdaError):
    """No such model, version or alias."""


class VanishedError(NotFoundError):
    """A version was deleted between being found and being read."""


class MethodError(GdaError):
    """The route exists, but not for this method."""


class StalledError(GdaError):
    """The request stopped arriving."""


class ConflictError(GdaError):
    """The request is sound, but what is stored rules it out."""


class PreconditionError(GdaError):
    """What is stored is not what the caller expected."""


class LimitError(GdaError):
    """A stated limit would be passed."""


class HeadTooLargeError(GdaError):
    """The URL and headers are over their limit."""


class MediaTypeError(GdaError):
    """The body's type or encoding is not one that we read."""


class InvalidError(GdaError):
    """The request is readable, but its content is wrong."""


class UnavailableError(GdaError):
    """The same request may succeed later."""


class LockedError(UnavailableError):
    """Another server's write to the same model did not end in time."""


class SetupError(GdaError):
    """The service cannot start with these settings or this database."""


def quote(value: object) -> str:
    """Show a user's value as short, single-line JSON, so that a message never echoes a body."""
    if isinstance(value, list | tuple | dict):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, str) and len(value) > _MAX_QUOTED_CHARACTERS:
        value = value[:_MAX_QUOTED_CHARACTERS] + "..."
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()


def listing(values: Iterable[object], most: int = MAX_CAUSES) -> str:
    """Quote the first few values and count the rest."""
    items = list(values)
    shown = ", ".join(map(quote, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: float, noun: str, plural: str | None = None) -> str:
    """Such as `1 row` or `2,000 rows`."""
    return f"{number:,.15g} {noun if number == 1 else plural or noun + 's'}"


def suggestion(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid word, or nothing."""
    names = {name[:_MAX_QUOTED_CHARACTERS].lower(): name for name in valid}
    nearest = difflib.get_close_matches(
        word[:_MAX_QUOTED_CHARACTERS].lower(), list(names)[:_MAX_COMPARED_NAMES], n=1
    )
    return f" Did you mean {quote(names[nearest[0]])}?" if nearest else ""
