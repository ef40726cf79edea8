"""What a caller sent, unparsed, in a form that can cross to another thread or process."""

import codecs
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gda_service.errors import MediaTypeError, UnreadableError, quote
from gda_service.schemas.validation import Query, S, read_options
from gda_service.settings import Limits
from gda_service.tables.files import Format
from gda_service.tables.json.document import parse_object, parse_plainly
from gda_service.tables.json.numbers import SECONDS_PER_BYTE
from gda_service.turns import claim_turn


@dataclass(slots=True)
class Payload:
    content: bytes | Path  # a large body waits in a temporary file
    size: int
    format: Format
    charset: str | None
    query: Query
    limits: Limits
    labels_are_text: bool = field(default=False, init=False)  # found out on a first reading
    _fields: dict[str, Any] | None = field(default=None, init=False)

    def __reduce__(self) -> tuple[type["Payload"], tuple[object, ...]]:
        return Payload, (
            self.content,
            self.size,
            self.format,
            self.charset,
            self.query,
            self.limits,
        )

    @property
    def is_spooled(self) -> bool:
        return isinstance(self.content, Path)

    def open(self) -> io.BytesIO | io.BufferedReader:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return self.content.open("rb")

    def read(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        with self.open() as file:
            return file.read()

    def fields(self, *, plainly: bool = False) -> dict[str, Any]:
        """The JSON body's fields. `plainly` keeps `rows` as lists, with each number's own type."""
        if self.format is not Format.JSON:
            return {}
        if plainly:
            return parse_plainly(self._utf8())
        if self._fields is None:
            self._fields = parse_object(self._utf8(), self.limits)
        return self._fields

    def _utf8(self) -> bytes:
        text = self.read()
        if self.charset is not None:
            claim_turn(self.size * SECONDS_PER_BYTE)
            try:
                text = text.decode(self.charset).encode()
            except UnicodeError:
                raise undecodable(self.charset) from None
        return text.removeprefix(codecs.BOM_UTF8)

    def options(self, schema: type[S], *, besides: tuple[str, ...] = ()) -> S:
        """Validate the query and the body's fields, `besides` those that hold the data."""
        body = {name: value for name, value in self.fields().items() if name not in besides}
        return read_options(schema, body, self.query)


def unreadable(payload: Payload, remedy: str) -> UnreadableError:
    return UnreadableError(
        "invalid_file", f"The body is not valid {payload.format.name}. {remedy}."
    )


def undecodable(charset: str | None) -> UnreadableError:
    return UnreadableError(
        "invalid_encoding",
        f"The text is not valid {quote(charset or 'UTF-8')}. Save it as UTF-8, or declare its "
        'encoding, as in "Content-Type: text/csv; charset=windows-1252" or "?charset=utf-16".',
    )


def standard_charset(name: str | None) -> str | None:
    """None for UTF-8."""
    try:
        "".encode(name or "utf-8")
        standard = codecs.lookup(name or "utf-8").name
    except (LookupError, ValueError):
        standard = None
    # These are not character sets, and the first takes quadratic time.
    if standard in (None, "punycode", "idna", "unicode-escape", "raw-unicode-escape", "utf-7"):
        raise MediaTypeError(
            "unknown_charset",
            f"The charset {quote(name)} is unknown. Send UTF-8, or name one such as utf-16.",
        )
    return None if standard == "utf-8" else standard
