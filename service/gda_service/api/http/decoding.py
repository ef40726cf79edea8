"""Decode a body a chunk at a time: decompress it, and take the file out of a multipart form.

Starlette's form parser would need a second copy of the file, which doubles a large upload's time.
"""

import zlib
from collections.abc import Callable
from email.message import Message
from email.parser import HeaderParser
from typing import Protocol

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from gda_service.errors import InvalidError, UnreadableError
from gda_service.settings import MIB

_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_LARGEST_FIELDS = MIB


class Sink(Protocol):
    def write(self, chunk: bytes) -> None: ...

    def finish(self) -> object: ...


class Inflater:
    """Passes on a bounded piece at a time, so that a size limit stops a decompression bomb."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)

    def write(self, chunk: bytes) -> None:
        while chunk:
            if self._stream.eof:  # A gzip file may be several, joined.
                self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                piece = self._stream.decompress(chunk, MIB)
            except zlib.error:
                raise _broken("is not valid gzip or deflate data") from None
            self._sink.write(piece)
            chunk = self._stream.unused_data or self._stream.unconsumed_tail

    def finish(self) -> object:
        if not self._stream.eof:
            raise _broken("is compressed data that was cut short")
        return self._sink.finish()


class Form:
    """Sends the `file` part to the sink that `open_file` gives it. Other parts are options."""

    def __init__(self, boundary: str, open_file: Callable[[Message], Sink]) -> None:
        self.fields: dict[str, list[str]] = {}
        self._open_file = open_file
        self._file: Sink | None = None
        self._name: str | None = None  # of the part that is being read
        self._text = bytearray()
        self._room = _LARGEST_FIELDS
        self._is_whole = False
        try:
            self._parser = MultipartParser(
                boundary.encode(errors="replace"),
                {
                    "on_header_field": self._keep,
                    "on_header_value": self._keep_value,
                    "on_header_end": lambda: self._keep(b"\n", 0, 1),
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._take,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
        except FormParserError:
            raise _broken("is a form with an unusable boundary") from None

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError, UnicodeError:
            raise _broken("is not a valid multipart form") from None

    def finish(self) -> object:
        if not self._is_whole:
            raise _broken("is a form that was cut short")
        if self._file is None:
            raise InvalidError(
                "no_file", 'The form has no part called "file". Put the rows in one.'
            )
        return self._file.finish()

    def _keep(self, data: bytes, start: int, end: int) -> None:
        self._room -= end - start
        if self._room < 0:
            raise InvalidError(
                "no_file", 'The form\'s options are too long. Put rows in the part "file".'
            )
        self._text += data[start:end]

    def _keep_value(self, data: bytes, start: int, end: int) -> None:
        if b":" not in self._text.rpartition(b"\n")[2]:
            self._text += b":"
        self._keep(data, start, end)

    def _begin_part(self) -> None:
        headers = HeaderParser().parsestr(self._text.decode(errors="replace"))
        self._text.clear()
        self._name = str(headers.get_param("name", "", "content-disposition"))
        if self._name == "file":
            if self._file is not None:
                raise InvalidError(
                    "several_files", "The form has several files. Send one at a time."
                )
            self._file = self._open_file(headers)

    def _take(self, data: bytes, start: int, end: int) -> None:
        if self._name == "file" and self._file is not None:
            self._file.write(data[start:end])
        else:
            self._keep(data, start, end)

    def _end_part(self) -> None:
        if self._name != "file":
            self.fields.setdefault(self._name or "", []).append(self._text.decode())
        self._text.clear()

    def _end(self) -> None:
        self._is_whole = True


def _broken(fault: str) -> UnreadableError:
    return UnreadableError(
        "invalid_body", f"The body {fault}. Check its headers, and send it whole."
    )
