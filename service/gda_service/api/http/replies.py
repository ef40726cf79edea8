"""Responses, built with as little work as will do."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import IO, Any
from weakref import WeakSet

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from gda_service.api.http.json_encoding import json_pieces
from gda_service.api.http.spool import reply_file
from gda_service.api.metrics import Predicted
from gda_service.settings import MIB
from gda_service.store.versions import Version
from gda_service.tables.json.integers import writable

JSON = b"application/json"
_CHUNK_BYTES = MIB
_MOST_WAITING_BYTES = 64 * MIB


class Reply(Response):
    predicted = Predicted()  # for the metrics, as `n_rows` is

    def __init__(
        self,
        body: bytes | list[bytes] = b"",
        status: int = 200,
        media_type: bytes = JSON,
        headers: Iterable[tuple[bytes, bytes]] = (),
        *,
        n_rows: int = 0,
    ) -> None:
        self.status_code = status
        self.background = None
        self.content: list[bytes] | IO[bytes] = [body] if isinstance(body, bytes) else body
        self.size = len(body) if isinstance(body, bytes) else sum(map(len, body))
        self.n_rows = n_rows  # that were read
        self.raw_headers = [*headers]
        if status not in (204, 304):
            length = b"%d" % self.size
            self.raw_headers += (b"content-type", media_type), (b"content-length", length)

    @property
    def is_long(self) -> bool:
        return self.size > _CHUNK_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"type": "http.response.start", "status": self.status_code}
        start["headers"] = self.raw_headers
        if not isinstance(self.content, list):
            with self.content as file:
                await send(start)
                while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                    await send(_part(chunk))
            return await send({"type": "http.response.body"})
        await send(start)
        if not self.is_long:
            return await send({"type": "http.response.body", "body": b"".join(self.content)})
        # The server waits for a slow reader between chunks, but would buffer a whole body.
        for piece in self.content:
            for at in range(0, len(piece), _CHUNK_BYTES):
                await send(_part(piece[at : at + _CHUNK_BYTES]))
                await asyncio.sleep(0)  # Yield, since `send` never blocks for a fast reader.
        return await send({"type": "http.response.body"})


def reply_of(version: Version, fields: Mapping[str, Any], n_rows: int = 0) -> Reply:
    """A JSON reply that names the version which answered."""
    document = {"model": version.name, "version": version.number, **fields}
    if "ids" in fields:
        document["ids"] = list(map(writable, fields["ids"]))
    return Reply(json_pieces(document), n_rows=n_rows)


def _part(chunk: bytes) -> Message:
    return {"type": "http.response.body", "body": chunk, "more_body": True}


class Outbox:
    """Bounds the memory of long replies, which their readers may be slow to take."""

    def __init__(self) -> None:
        self._in_memory: WeakSet[Reply] = WeakSet()

    async def add(self, reply: Reply) -> None:
        """A reply that does not fit in memory is moved to a file."""
        if reply.size + sum(other.size for other in self._in_memory) <= _MOST_WAITING_BYTES:
            self._in_memory.add(reply)
        elif isinstance(reply.content, list):
            reply.content = await asyncio.to_thread(reply_file, reply.content)
