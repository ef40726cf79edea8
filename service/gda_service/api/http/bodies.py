"""Receive a request's body within the limits: into memory or, if it is large, a temporary file."""

import asyncio
from email.message import Message
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gda_service.api.call import Call
from gda_service.api.http.decoding import Form, Inflater, Sink
from gda_service.api.http.spool import Spool
from gda_service.api.http.uploads import Upload
from gda_service.errors import MediaTypeError, quote
from gda_service.schemas.validation import Query
from gda_service.settings import MIB, Limits
from gda_service.tables.files import (
    KNOWN_SUFFIXES,
    READ_WHOLE,
    Format,
    format_of_media_type,
    format_of_name,
)
from gda_service.tables.payload import Payload, standard_charset

FORM = "multipart/form-data"
_LARGEST_FILE_IN_MEMORY = 48 * MIB
_DECODED_AT_ONCE = 4 * MIB
# A file that is read in batches takes about this much memory, however long it is.
_STREAMED_BYTES = 128 * MIB


class _Kind(NamedTuple):
    format: Format | None  # None for a form, until its file is reached
    charset: str | None = None
    boundary: str = ""


async def read_payload(call: Call, *, files: bool = False, any_type: bool = False) -> Payload:
    """JSON or, with `files`, any format of rows. `any_type` ignores the declared type."""
    kind = _kind_of(None if any_type else call.headers.get(b"content-type"), files)
    query, limits = call.query(), call.services.limits
    declared = int(call.headers.get(b"content-length", 0))
    _check_size(limits, kind.format, declared)
    call.reserve(_memory_for(kind.format, declared))
    # What is read whole must be in memory anyway, and a thread shares that with no copy.
    most = declared if kind.format is Format.JSON else _LARGEST_FILE_IN_MEMORY
    plain = kind.format if declared and b"content-encoding" not in call.headers else None
    if plain and declared <= most:
        content = await Upload(call.scope, call.receive).rest()
        payload = Payload(content, len(content), plain, kind.charset, query, limits)
    else:
        payload = await _Decoder(call, kind).read()
    if files and "charset" in payload.query:
        payload.charset = standard_charset(payload.query["charset"][0])
    return payload


class _Decoder:
    """For bodies that are large, compressed, in a form, or of unknown length."""

    def __init__(self, call: Call, kind: _Kind) -> None:
        self._call, self._kind, self._limits = call, kind, call.services.limits
        self._spool = call.spool = Spool(
            lambda size: _check_size(self._limits, self._kind.format, size)
        )
        self._form = None if kind.format else Form(kind.boundary, self._open_file)
        self._sink: Sink = self._form or self._spool
        match (call.header(b"content-encoding") or "identity").lower():
            case "gzip" | "x-gzip" | "deflate":
                self._sink = Inflater(self._sink)
            case "identity":
                pass
            case other:
                raise MediaTypeError(
                    "unsupported_encoding",
                    f"The encoding {quote(other)} is not read. Use gzip, or none.",
                )

    async def read(self) -> Payload:
        await self._decode(Upload(self._call.scope, self._call.receive))
        query = dict(self._call.query())
        for name, values in self._form.fields.items() if self._form else ():
            query[name] = [*query.get(name, ()), *values]
        return self._payload(self._spool.finish(), self._spool.size, query)

    def _payload(self, content: bytes | Path, size: int, query: Query) -> Payload:
        body_format, charset, _ = self._kind
        assert body_format is not None
        return Payload(content, size, body_format, charset, query, self._limits)

    async def _decode(self, upload: Upload) -> None:
        parts: list[bytes] = []
        decoded, busy = 0, None
        try:
            while upload.more:
                parts.append(await upload.next_chunk())
                _check_size(self._limits, self._kind.format, upload.size)
                if upload.size - decoded >= _DECODED_AT_ONCE or not upload.more:
                    # One lot is decoded and written while the next arrives.
                    await self._settle(busy)
                    busy = asyncio.ensure_future(asyncio.to_thread(self._write, parts, upload.more))
                    parts, decoded = [], upload.size
            await self._settle(busy)
        finally:
            if busy is not None:
                await asyncio.gather(busy, return_exceptions=True)

    async def _settle(self, busy: "asyncio.Future[None] | None") -> None:
        if busy is not None:
            await busy
        self._call.reserve(_memory_for(self._kind.format, self._spool.size))

    def _write(self, parts: list[bytes], more: bool) -> None:
        for part in parts:
            self._sink.write(part)
        if not more:
            self._sink.finish()

    def _open_file(self, headers: Message) -> Sink:
        # The name comes first: on Windows, browsers give a CSV file Excel's old media type.
        by_name, gzipped = format_of_name(headers.get_filename(""))
        if (found := by_name or format_of_media_type(headers.get_content_type())) is None:
            raise MediaTypeError(
                "unsupported_media_type",
                f"The format of {quote(headers.get_filename(''))} is not known. Send one of "
                f"{KNOWN_SUFFIXES}.",
            )
        self._kind = _Kind(found, standard_charset(headers.get_content_charset()))
        return Inflater(self._spool) if gzipped else self._spool


@lru_cache(maxsize=64)
def _kind_of(header: bytes | None, files: bool) -> _Kind:
    message = Message()
    message["content-type"] = header.decode("latin-1") if header else Format.JSON.value
    media_type = message.get_content_type()
    if files and media_type == FORM:
        return _Kind(None, boundary=message.get_boundary(""))
    found = format_of_media_type(media_type)
    if found is None or (found is not Format.JSON and not files):
        known = [*(member.value for member in Format), FORM] if files else [Format.JSON.value]
        raise MediaTypeError(
            "unsupported_media_type",
            f"This route does not read {quote(media_type)}. Set Content-Type to "
            f"{' or '.join(known)}.",
        )
    return _Kind(found, standard_charset(message.get_content_charset()))


def _memory_for(body_format: Format | None, size: int) -> int:
    return size if body_format in READ_WHOLE else min(size, _STREAMED_BYTES)


def _check_size(limits: Limits, body_format: Format | None, size: int) -> None:
    if body_format in READ_WHOLE:
        remedy = "Send fewer rows at once. CSV, NDJSON, Parquet and Arrow may be far larger."
        limits.check("max_json_bytes", size, "bytes in the body", remedy)
    else:
        limits.check("max_file_bytes", size, "bytes in the file", "Send it in parts, as updates.")
