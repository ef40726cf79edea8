"""A file of rows: its bytes, its format, and how that is recognised."""

import codecs
import io
from dataclasses import dataclass
from enum import Enum
from pathlib import Path, PurePosixPath

from gda_service.errors import MediaTypeError, UnreadableError, quote
from gda_service.settings import Limits


class Format(Enum):
    """Each one's value is its media type."""

    JSON = "application/json"
    CSV = "text/csv"
    PARQUET = "application/vnd.apache.parquet"
    ARROW = "application/vnd.apache.arrow.stream"
    NDJSON = "application/x-ndjson"
    NPY = "application/x-npy"
    XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    XLS = "application/vnd.ms-excel"
    ODS = "application/vnd.oasis.opendocument.spreadsheet"
    MODEL = "application/octet-stream"  # an exported model


ROW_FORMATS = [member for member in Format if member is not Format.MODEL]
WORKBOOKS = (Format.XLSX, Format.XLS, Format.ODS)
# These are read whole; the others a batch at a time, so they may be far larger.
READ_WHOLE = (Format.JSON, *WORKBOOKS)

_MEDIA_TYPES = {member.value: member for member in ROW_FORMATS} | {
    "application/x-www-form-urlencoded": Format.JSON,  # what `curl -d` sends
    "text/tab-separated-values": Format.CSV,
    "application/csv": Format.CSV,
    "application/x-parquet": Format.PARQUET,
    "application/vnd.apache.arrow.file": Format.ARROW,
    "application/jsonl": Format.NDJSON,
}
_SUFFIXES = {f".{member.name.lower()}": member for member in ROW_FORMATS} | {
    **dict.fromkeys((".tsv", ".txt", ".data", ".dat", ".tab", ".psv"), Format.CSV),
    ".arrows": Format.ARROW,
    ".feather": Format.ARROW,
    ".ipc": Format.ARROW,
    ".jsonl": Format.NDJSON,
}
KNOWN_SUFFIXES = ", ".join(_SUFFIXES)


@dataclass(slots=True)
class File:
    content: bytes | Path
    size: int
    format: Format
    charset: str | None  # None for UTF-8
    limits: Limits

    @property
    def is_on_disk(self) -> bool:
        return isinstance(self.content, Path)

    def open(self) -> io.BytesIO | io.BufferedReader:
        content = self.content
        return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")

    def read(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    def unreadable(self, remedy: str) -> UnreadableError:
        return UnreadableError(
            "invalid_file", f"The body is not valid {self.format.name}. {remedy}."
        )

    def undecodable(self) -> UnreadableError:
        return UnreadableError(
            "invalid_encoding",
            f"The text is not valid {quote(self.charset or 'UTF-8')}. Save it as UTF-8, or declare "
            'its encoding, as in "Content-Type: text/csv; charset=windows-1252" or '
            '"?charset=utf-16".',
        )


def format_of_media_type(media_type: str) -> Format | None:
    return _MEDIA_TYPES.get(media_type, Format.JSON if media_type.endswith("+json") else None)


def format_of_name(name: str) -> tuple[Format | None, bool]:
    """A file's format by its suffix, and whether it is gzipped."""
    plain = name.lower().removesuffix(".gz")
    return _SUFFIXES.get(PurePosixPath(plain).suffix), len(plain) < len(name)


def standard_charset(name: str | None) -> str | None:
    """None for UTF-8."""
    try:
        "".encode(name or "utf-8")
        standard = codecs.lookup(name or "utf-8").name
    except LookupError, ValueError:
        standard = None
    # These are not character sets, and the first takes quadratic time.
    if standard in (None, "punycode", "idna", "unicode-escape", "raw-unicode-escape", "utf-7"):
        raise MediaTypeError(
            "unknown_charset",
            f"The charset {quote(name)} is unknown. Send UTF-8, or name one such as utf-16.",
        )
    return None if standard == "utf-8" else standard
