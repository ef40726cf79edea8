"""Take in a body a chunk at a time, and give up on one that has stalled."""

import asyncio
import io
from typing import Self

from starlette.types import Receive

from gda_service.errors import StalledError, UnreadableError

# A body must grow by this much in every timeout, so that a trickle cannot hold its place.
_PROGRESS_BYTES = 16 << 10
_CHECKS_PER_TIMEOUT = 4


class Watchdog:
    """One timer for all uploads: a timer each would cost a small request a tenth of its time."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.uploads: set[Upload] = set()
        self._timer: asyncio.TimerHandle | None = None

    def upload(self, receive: Receive) -> "Upload":
        if self._timer is None:
            self._wind()
        return Upload(self, receive)

    def _wind(self) -> None:
        interval = self.patience / _CHECKS_PER_TIMEOUT
        self._timer = asyncio.get_running_loop().call_later(interval, self._check)

    def _check(self) -> None:
        self._timer = None
        for upload in self.uploads:
            upload.check()
        if self.uploads:
            self._wind()


class Upload:
    """A context manager, within which the chunks are read."""

    __slots__ = ("_checked_size", "_receive", "_strikes", "_waiter", "_watchdog", "more", "size")

    def __init__(self, watchdog: Watchdog, receive: Receive) -> None:
        self._watchdog = watchdog
        self._receive = receive
        self._waiter: asyncio.Task[object] | None = None
        self._strikes = self._checked_size = self.size = 0
        self.more = True

    def __enter__(self) -> Self:
        self._watchdog.uploads.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.uploads.remove(self)

    async def next_chunk(self) -> bytes:
        task = self._waiter = asyncio.current_task()
        try:
            message = await self._receive()
        except asyncio.CancelledError:
            if task is None or self._strikes <= _CHECKS_PER_TIMEOUT or task.uncancel():
                raise
            raise StalledError(
                "upload_stalled",
                f"The body made no real progress for {self._watchdog.patience:g} seconds "
                "(GDA_UPLOAD_TIMEOUT). Nothing was stored. Check Content-Length, and try again.",
            ) from None
        finally:
            self._waiter = None
        if message["type"] == "http.disconnect":
            raise disconnected()
        chunk: bytes = message.get("body", b"")
        self.more = message.get("more_body", False)
        self.size += len(chunk)
        return chunk

    async def rest(self) -> bytes:
        """All that is still to come. Each chunk is copied while it is in the cache."""
        first = await self.next_chunk()
        if not self.more:
            return first
        whole = io.BytesIO()
        whole.write(first)
        while self.more:
            whole.write(await self.next_chunk())
        return whole.getvalue()

    def check(self) -> None:
        """Time that we spend on the chunks ourselves does not count against the sender."""
        if self.size - self._checked_size >= _PROGRESS_BYTES:
            self._strikes, self._checked_size = 0, self.size
        elif self._waiter is not None:
            self._strikes += 1
            if self._strikes > _CHECKS_PER_TIMEOUT:
                self._waiter.cancel()


def disconnected() -> UnreadableError:
    return UnreadableError("disconnected", "The connection closed before the body ended.")
