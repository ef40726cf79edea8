"""uvicorn's HTTP/1.1, with deadlines, a bound on a request's head, and `Upgrade` ignored."""

import asyncio
import math
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from gda_service.api.http.bodies import STALLED
from gda_service.api.http.problems import problem
from gda_service.errors import GdaError, HeadTooLargeError, StalledError

# Closing with bytes unread resets the connection, so first give the client time to read.
_LINGER_SECONDS = 0.5
_LONGEST_URL = 2**16 - 1  # httptools can parse no longer one
# A body must grow by this much in every timeout, so that a trickle cannot hold its place.
_PROGRESS_BYTES = 16 << 10


class BoundedProtocol(HttpToolsProtocol):
    """It has one timer. An `asyncio.timeout` for each request would slow small ones by a tenth."""

    _timer: asyncio.TimerHandle

    def __init__(self, max_head_bytes: int, upload_seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._max_head_bytes, self._upload_seconds = max_head_bytes, upload_seconds
        # Received since the last head or piece of a body, so this bounds trailers too.
        self._pending_bytes = 0
        self._is_refused = self._is_timing_head = False
        self._body_progress = 0
        self._earlier_cycles: list[RequestResponseCycle] = []  # unanswered, before `cycle`

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_waiting()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        # uvicorn tells only the newest of several pipelined requests.
        for cycle in self._earlier_cycles:
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_refused:
            return
        self._pending_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            if self._pending_bytes <= self._max_head_bytes:
                self.send_400_response("Invalid HTTP request received.")
                return
        if self._pending_bytes > self._max_head_bytes:
            self._refuse(
                HeadTooLargeError(
                    "headers_too_large",
                    f"The URL and headers are over {self._max_head_bytes:,} bytes "
                    f"(GDA_MAX_HEADER_BYTES), or the URL alone is over {_LONGEST_URL:,}. Send long "
                    "options in a JSON body or a form.",
                )
            )
        elif self._is_idle and not self._is_timing_head:
            self._start_waiting()
        elif not self._is_idle and self.cycle.more_body:
            self._count_progress(len(data))

    def on_response_complete(self) -> None:
        """As uvicorn's, without setting a timer for every request."""
        if self.pipeline:
            del self._earlier_cycles[:1]
            self._count_progress(_PROGRESS_BYTES)
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()
            self._start_waiting()

    def on_headers_complete(self) -> None:
        if self._pending_bytes > self._max_head_bytes and len(self._head()) > self._max_head_bytes:
            raise OverflowError  # It stops the parser, and `data_received` then refuses.
        if len(self.url) > _LONGEST_URL:
            self._pending_bytes = self._max_head_bytes + 1
            raise OverflowError
        self._pending_bytes = 0
        self._is_timing_head = False
        self._body_progress = _PROGRESS_BYTES  # So that its first deadline is set.
        if not self.parser.should_upgrade():
            if not self._is_idle:
                self._earlier_cycles.append(self.cycle)
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _parse(self, data: bytes | memoryview) -> None:
        """A server may ignore `Upgrade` (RFC 9110, section 7.8), but httptools skips the body.

        Java's client and `curl --http2` send it, so such a request is parsed again without it.
        """
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                head, data = self._head(), memoryview(data)[upgrade.args[0] :]
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
            self.parser.feed_data(head)

    def _head(self) -> bytes:
        """The head that was just parsed, without `Upgrade`."""
        start = self.parser.get_method(), self.url, self.parser.get_http_version().encode()
        fields = (b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n" % start + b"".join(fields) + b"\r\n"

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _start_waiting(self) -> None:
        """For the end of a head that has begun, or else for the next request."""
        # uvicorn makes a scope when a request begins, and its cycle when the head ends.
        self._is_timing_head = self.cycle is None or self.cycle.scope is not self.scope
        seconds = self._upload_seconds if self._is_timing_head else self.timeout_keep_alive
        self._waits_until = self.loop.time() + seconds

    def _count_progress(self, n_bytes: int) -> None:
        self._body_progress += n_bytes
        if self._body_progress >= _PROGRESS_BYTES:
            self._body_progress, self._waits_until = 0, self.loop.time() + self._upload_seconds

    def _watch(self) -> None:
        """Wakes often enough to meet any new deadline."""
        is_waiting = self._is_idle or self.cycle.more_body
        if not self._is_idle and (self.flow.read_paused or self.pipeline):
            self._count_progress(_PROGRESS_BYTES)  # The delay is ours, not the sender's.
        left = self._waits_until - self.loop.time() if is_waiting else math.inf
        if left <= 0:
            (self._time_out if self._is_idle else self._time_out_body)()
        pause = min(self._upload_seconds, self.timeout_keep_alive)
        self._timer = self.loop.call_later(min(left, pause) if left > 0 else pause, self._watch)

    def _time_out_body(self) -> None:
        """Wake the handler, which then answers."""
        self.cycle.scope[STALLED] = StalledError(  # type: ignore[literal-required]
            "upload_stalled",
            f"The body made no real progress for {self._upload_seconds:g} seconds "
            "(GDA_UPLOAD_TIMEOUT). Nothing was stored. Check Content-Length, and try again.",
        )
        self.cycle.message_event.set()

    def _time_out(self) -> None:
        # A connection may be opened ahead of need, and then nothing was asked.
        if self._is_refused or not self._is_timing_head or self.scope is None:
            self.transport.close()
            return
        self._refuse(
            StalledError(
                "headers_stalled",
                f"The headers did not end within {self._upload_seconds:g} seconds "
                "(GDA_UPLOAD_TIMEOUT). End them with an empty line.",
            )
        )

    def _refuse(self, error: GdaError) -> None:
        self._is_refused = True
        if self.transport.is_closing() or not self._is_idle:
            self.transport.close()
            return
        reply = problem(error)
        fields = b"".join(b"%b: %b\r\n" % field for field in reply.raw_headers)
        assert isinstance(reply.content, list)
        self.transport.write(STATUS_LINE[reply.status_code] + fields + b"\r\n" + reply.content[0])
        self.transport.write_eof()
        self.flow.pause_reading()
        self.loop.call_later(_LINGER_SECONDS, self.transport.close)
