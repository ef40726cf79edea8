"""Take in a request's body a chunk at a time."""

import io

from starlette.types import Receive, Scope

from gda_service.errors import UnreadableError

# The key under which the connection puts its error in a request's scope, if the body stalls.
STALLED = "gda.stalled"


class Upload:
    __slots__ = ("_receive", "_scope", "more", "size")

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._scope, self._receive = scope, receive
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
