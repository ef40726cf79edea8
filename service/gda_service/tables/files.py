"""The formats that rows may come in, and how each is recognised."""

from enum import Enum
from pathlib import PurePosixPath


class Format(Enum):
    """Each one's value is its media type."""

    JSON = "application/json"
    CSV = "text/csv"
    PARQUET = "application/vnd.apache.parquet"
    ARROW = "application/vnd.apache.arrow.stream"
    NDJSON = "application/x-ndjson"
    NPY = "application/x-npy"
    XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


# These are read whole; the others a batch at a time, so they may be far larger.
READ_WHOLE = (Format.JSON, Format.XLSX)
# Their libraries let other threads run, so reading them needs no helper process.
READ_WITHOUT_THE_LOCK = (Format.CSV, Format.PARQUET, Format.ARROW, Format.NPY)

_MEDIA_TYPES = {member.value: member for member in Format} | {
    "application/x-www-form-urlencoded": Format.JSON,  # what `curl -d` sends
    "text/tab-separated-values": Format.CSV,
    "application/csv": Format.CSV,
    "application/x-parquet": Format.PARQUET,
    "application/vnd.apache.arrow.file": Format.ARROW,
    "application/jsonl": Format.NDJSON,
}
_SUFFIXES = {f".{member.name.lower()}": member for member in Format} | {
    ".tsv": Format.CSV,
    ".txt": Format.CSV,
    ".arrows": Format.ARROW,
    ".feather": Format.ARROW,
    ".ipc": Format.ARROW,
    ".jsonl": Format.NDJSON,
}
KNOWN_SUFFIXES = ", ".join(_SUFFIXES)


def format_of_media_type(media_type: str) -> Format | None:
    return _MEDIA_TYPES.get(media_type, Format.JSON if media_type.endswith("+json") else None)


def format_of_name(name: str) -> tuple[Format | None, bool]:
    """A file's format by its suffix, and whether it is gzipped."""
    plain = name.lower().removesuffix(".gz")
    return _SUFFIXES.get(PurePosixPath(plain).suffix), len(plain) < len(name)
