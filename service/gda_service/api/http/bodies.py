"""Receive a request's body within the limits: into memory or, if it is large, a temporary file."""

import asyncio
import io
from email.message import Message
from functools import lru_cache
from typing import NamedTuple

from gda_service.api.call import Call
from gda_service.api.execution.admission import LIGHT_BODY_BYTES
from gda_service.api.http.decoding import Form, Inflater, Sink
from gda_service.api.http.spool import Spool
from gda_service.errors import MediaTypeError, UnreadableError, quote
from gda_service.settings import MIB, Limits
from gda_service.tables.files import (
    KNOWN_SUFFIXES,
    READ_WHOLE,
    ROW_FORMATS,
    Format,
    format_of_media_type,
    format_of_name,
    standard_charset,
)
from gda_service.tables.payload import Payload

FORM = "multipart/form-data"
# The key under which the connection puts its error in a request's scope, if the body stalls.
STALLED = "gda.stalled"
_LARGEST_UNSPOOLED = 48 * MIB
_DECODED_AT_ONCE = 4 * MIB
_SPOOLING_BYTES = 20 * MIB
# A file that is read in batches takes about this much memory, however long it is.
_STREAMED_BYTES = 128 * MIB
# One that is read whole takes twice its size if it is plain numbers, and otherwise five times.
_PARSED_BYTES_PER_BYTE = 4


class _Kind(NamedTuple):
    format: Format | None  # None for a form, until its file is reached
    charset: str | None = None
    boundary: str = ""


async def read_payload(
    call: Call, *, files: bool = False, as_format: Format | None = None
) -> Payload:
    """JSON or, with `files`, any format of rows. `as_format` overrides the declared type."""
    kind = _Kind(as_format) if as_format else _kind_of(call.headers.get(b"content-type"), files)
    query, limits = call.query(), call.services.limits
    declared = int(call.headers.get(b"content-length", 0))
    _check_size(limits, kind.format, declared)
    if declared > LIGHT_BODY_BYTES:
        # Refuse before the upload if there is no room now. But while the body arrives, which a
        # sender can drag out, hold only what receiving it takes.
        _admit(call, kind.format, declared)
        call.budget.reserve_body(0, declared if declared <= _LARGEST_UNSPOOLED else _SPOOLING_BYTES)
    is_plain = 0 < declared <= _LARGEST_UNSPOOLED and b"content-encoding" not in call.headers
    if kind.format and is_plain:
        content = await _Upload(call).rest()
        payload = Payload(content, len(content), kind.format, kind.charset, limits, query)
    else:
        payload = await _Decoder(call, kind).read()
    if files and "charset" in payload.query:
        payload.charset = standard_charset(payload.query["charset"][0])
    if payload.size > LIGHT_BODY_BYTES:
        _admit(call, payload.format, payload.size)
    return payload


class _Upload:
    __slots__ = ("_receive", "_scope", "more", "size")

    def __init__(self, call: Call) -> None:
        self._scope, self._receive = call.scope, call.receive
        self.size, self.more = 0, True

    async def next_chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise UnreadableError("disconnected", "The connection closed before the body ended.")
        if STALLED in self._scope:
            raise self._scope[STALLED]
        chunk: bytes = message.get("body", b"")
        self.more = message.get("more_body", False)
        self.size += len(chunk)
        return chunk

    async def rest(self) -> bytes:
        """All that is still to come. Each chunk is copied while it is in the CPU's cache."""
        first = await self.next_chunk()
        if not self.more:
            return first
        whole = io.BytesIO()
        whole.write(first)
        while self.more:
            whole.write(await self.next_chunk())
        return whole.getvalue()


class _Decoder:
    """For bodies that are large, compressed, in a form, or of unknown length."""

    def __init__(self, call: Call, kind: _Kind) -> None:
        self._call, self._kind, self._limits = call, kind, call.services.limits
        self._budget = call.budget
        self._spool = call.spool = Spool(self._check_growth)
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
        await self._decode(_Upload(self._call))
        query = dict(self._call.query())
        for name, values in self._form.fields.items() if self._form else ():
            # Swagger UI sends this part even if it is left blank.
            if (name, values) != ("target", [""]):
                query[name] = [*query.get(name, ()), *values]
        body_format, charset, _ = self._kind
        assert body_format is not None
        return Payload(
            self._spool.finish(), self._spool.size, body_format, charset, self._limits, query
        )

    async def _decode(self, upload: _Upload) -> None:
        parts: list[bytes] = []
        decoded, busy = 0, None
        try:
            while upload.more:
                parts.append(await upload.next_chunk())
                _check_size(self._limits, self._kind.format, upload.size)
                if upload.size - decoded >= _DECODED_AT_ONCE or not upload.more:
                    # One part is decoded and written while the next arrives.
                    await self._settle(busy, upload)
                    busy = asyncio.ensure_future(asyncio.to_thread(self._write, parts, upload.more))
                    parts, decoded = [], upload.size
            await self._settle(busy, upload)
        except BaseException:
            # The thread must have stopped writing before the spool is discarded.
            self._budget.close()
            if busy is not None:
                await asyncio.gather(busy, return_exceptions=True)
            raise

    async def _settle(self, busy: asyncio.Future[None] | None, upload: _Upload) -> None:
        if not upload.more:
            self._call.cancel_if_client_leaves()
        if busy is not None:
            await asyncio.shield(busy)
        if self._spool.size > LIGHT_BODY_BYTES:
            self._budget.reserve_body(0, min(self._spool.size, _SPOOLING_BYTES))

    def _check_growth(self, size: int) -> None:
        self._budget.checkpoint()
        _check_size(self._limits, self._kind.format, size)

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
        known = [*(member.value for member in ROW_FORMATS), FORM] if files else [Format.JSON.value]
        raise MediaTypeError(
            "unsupported_media_type",
            f"This route does not read {quote(media_type)}. Set Content-Type to "
            f"{' or '.join(known)}.",
        )
    return _Kind(found, standard_charset(message.get_content_charset()))


def _admit(call: Call, body_format: Format | None, size: int) -> None:
    is_whole = body_format in READ_WHOLE
    memory = _PARSED_BYTES_PER_BYTE * size if is_whole else min(size, _STREAMED_BYTES)
    call.budget.reserve_body(size, memory)


def _check_size(limits: Limits, body_format: Format | None, size: int) -> None:
    if body_format in READ_WHOLE:
        remedy = "Send fewer rows at once. CSV, NDJSON, Parquet and Arrow may be far larger."
        limits.check("max_json_bytes", size, "bytes in the body", remedy)
    else:
        remedy = "Export a smaller model." if body_format is Format.MODEL else "Send it in parts."
        limits.check("max_file_bytes", size, "bytes in the file", remedy)
