"""Responses, built with as little work as will do."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gda_service.operations.replies import Body, pieces_of

JSON = b"application/json"
_CHUNK_BYTES = 1 << 20


class Reply(Response):
    def __init__(
        self,
        body: Body = b"",
        status: int = 200,
        media_type: bytes = JSON,
        headers: Iterable[tuple[bytes, bytes]] = (),
    ) -> None:
        """A `Path` is a temporary file, which is deleted once it is sent."""
        self.status_code = status
        self.background = None
        self.content = body
        self.raw_headers = [*headers]
        if status != 204:
            size = body.stat().st_size if isinstance(body, Path) else sum(map(len, pieces_of(body)))
            self.raw_headers += (b"content-type", media_type), (b"content-length", b"%d" % size)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"type": "http.response.start", "status": self.status_code}
        start["headers"] = self.raw_headers
        if isinstance(self.content, bytes):
            await send(start)
            await send({"type": "http.response.body", "body": self.content})
            return
        if isinstance(self.content, list):
            await send(start)
            for piece in self.content:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        else:
            with self.content.open("rb") as file:
                self.content.unlink()
                await send(start)
                while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})
