"""Receive a request's body within the limits: into memory or, if it is large, a temporary file."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from email.message import Message
from functools import lru_cache
from pathlib import Path

from gda_service.api.call import Call
from gda_service.api.spool import temporary_file
from gda_service.errors import MediaTypeError, StalledError, UnreadableError, quote
from gda_service.settings import MIB
from gda_service.tables.payload import JSON, Payload

_LARGEST_IN_MEMORY = 12 * MIB
_WRITTEN_AT_ONCE = 2 * MIB
# A body must grow by this much in every `upload_timeout`, so that a trickle cannot hold its place.
_PROGRESS_BYTES = 16 << 10
# The second is what `curl -d` sends unless told otherwise.
_JSON_TYPES = ("application/json", "application/x-www-form-urlencoded")


async def read_payload(call: Call) -> Payload:
    body_format, charset = _media_type(call.headers.get(b"content-type"))
    query = call.query()
    if declared := int(call.headers.get(b"content-length", 0)):
        _admit(call, declared)
    chunks = _chunks(call)
    parts, size = [], 0
    async for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if size > declared:
            _admit(call, size)
        if max(size, declared) > _LARGEST_IN_MEMORY:
            call.spooled, size = await _spool(call, parts, size, chunks)
            break
    content = call.spooled or b"".join(parts)
    return Payload(content, size, body_format, charset, query, call.services.limits)


@lru_cache(maxsize=64)
def _media_type(header: bytes | None) -> tuple[str, str | None]:
    """The body's format, and its character set unless that is UTF-8."""
    message = Message()
    message["content-type"] = (header or b"application/json").decode("latin-1")
    media_type = message.get_content_type()
    if media_type not in _JSON_TYPES and not media_type.endswith("+json"):
        raise MediaTypeError(
            "unsupported_media_type",
            f"This route does not read {quote(media_type)}. Send Content-Type: application/json.",
        )
    return JSON, _charset(message.get_content_charset())


def _charset(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise MediaTypeError(
            "unknown_charset", f"The charset {quote(name)} is unknown. Send UTF-8."
        ) from None
    return None if name is None or codecs.lookup(name).name == "utf-8" else name


def _admit(call: Call, size: int) -> None:
    call.services.limits.check("max_json_bytes", size, "bytes of JSON", "Send fewer rows at once.")
    call.reserve(size)


async def _chunks(call: Call) -> AsyncIterator[bytes]:
    patience = call.services.settings.upload_timeout
    waited, progress, more = 0.0, 0, True
    clock = asyncio.get_running_loop().time
    while more:
        started = clock()
        try:
            async with asyncio.timeout_at(started + patience - waited):
                message = await call.receive()
        except TimeoutError:
            raise StalledError(
                "upload_stalled",
                f"The body made no real progress for {patience:g} seconds (GDA_UPLOAD_TIMEOUT). "
                "Nothing was stored. Check Content-Length, and send it again.",
            ) from None
        if message["type"] == "http.disconnect":
            raise UnreadableError("disconnected", "The connection closed before the body ended.")
        chunk, more = message.get("body", b""), message.get("more_body", False)
        waited, progress = waited + clock() - started, progress + len(chunk)
        if progress >= _PROGRESS_BYTES:
            waited, progress = 0.0, 0
        yield chunk


async def _spool(
    call: Call, parts: list[bytes], size: int, chunks: AsyncIterator[bytes]
) -> tuple[Path, int]:
    with temporary_file() as file:
        written = 0
        async for chunk in chunks:
            parts.append(chunk)
            size += len(chunk)
            _admit(call, size)
            if size - written >= _WRITTEN_AT_ONCE:
                await asyncio.to_thread(file.writelines, parts)
                parts.clear()
                written = size
        await asyncio.to_thread(file.writelines, parts)
    return Path(file.name), size
