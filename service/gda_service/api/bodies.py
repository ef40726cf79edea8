"""Receive a request's body within the limits: into memory or, if it is large, a temporary file."""

import asyncio
import codecs
from email.message import Message
from functools import lru_cache
from pathlib import Path

from gda_service.api.call import Call
from gda_service.api.spool import temporary_file
from gda_service.api.uploads import Upload
from gda_service.errors import MediaTypeError, quote
from gda_service.settings import MIB
from gda_service.tables.payload import JSON, Payload

_LARGEST_IN_MEMORY = 12 * MIB
_WRITTEN_AT_ONCE = 2 * MIB
# The second is what `curl -d` sends unless told otherwise.
_JSON_TYPES = ("application/json", "application/x-www-form-urlencoded")


async def read_payload(call: Call) -> Payload:
    body_format, charset = _media_type(call.headers.get(b"content-type"))
    query = call.query()
    if declared := int(call.headers.get(b"content-length", 0)):
        _admit(call, declared)
    with call.services.watchdog.upload(call.receive) as upload:
        parts = []
        while upload.more and max(upload.size, declared) <= _LARGEST_IN_MEMORY:
            parts.append(await upload.next_chunk())
            if upload.size > declared:
                _admit(call, upload.size)
        if max(upload.size, declared) > _LARGEST_IN_MEMORY:
            call.spooled = await _spool(call, parts, upload)
    content = call.spooled or b"".join(parts)
    return Payload(content, upload.size, body_format, charset, query, call.services.limits)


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


async def _spool(call: Call, parts: list[bytes], upload: Upload) -> Path:
    with temporary_file() as file:
        written = 0
        while upload.more:
            parts.append(await upload.next_chunk())
            _admit(call, upload.size)
            if upload.size - written >= _WRITTEN_AT_ONCE:
                await asyncio.to_thread(file.writelines, parts)
                parts.clear()
                written = upload.size
        await asyncio.to_thread(file.writelines, parts)
    return Path(file.name)
