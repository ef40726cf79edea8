"""What every request passes through: guards, errors, request ids, metrics and logs."""

import asyncio
import logging
import re
import secrets
from functools import lru_cache
from itertools import count
from time import perf_counter

from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from gda_service.api.call import Call
from gda_service.api.endpoint import Endpoint
from gda_service.api.http.guards import Access, Guards
from gda_service.api.http.replies import Outbox, Reply
from gda_service.api.http.spool import was_cleaned_away
from gda_service.api.services import Services
from gda_service.errors import GdaError, UnavailableError, UnreadableError
from gda_service.logs import logger

_PLAIN_ID = re.compile(rb"[A-Za-z0-9_.:=/+-]{1,128}")
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")


class Gateway:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._guards = Guards(services.settings)
        self._outbox = Outbox()
        self._logs_all = services.settings.access_log
        self._id_prefix = secrets.token_hex(6).encode()
        self._numbers = count(1)

    async def answer(
        self, endpoint: Endpoint, scope: Scope, receive: Receive, path: dict[str, str]
    ) -> Reply:
        started = perf_counter()
        call = Call(self._services, scope, receive, path)
        request_id = call.headers.get(b"x-request-id")
        if request_id is None or not _PLAIN_ID.fullmatch(request_id):
            request_id = b"%s-%x" % (self._id_prefix, next(self._numbers))
        failure: GdaError | None = None
        try:
            self._guards.check(call.headers, endpoint.access)
            reply = await endpoint.handler(call)
            # A write has happened by now, so a full disk must not turn its reply into a refusal.
            if reply.is_long and endpoint.access is not Access.WRITE:
                await self._outbox.add(reply)
        except (Exception, asyncio.CancelledError) as error:
            failure = _as_ours(error, call, request_id.decode())
            reply = endpoint.on_error(failure)
        finally:
            call.close()
        reply.raw_headers += (b"x-request-id", request_id), _NO_SNIFFING
        status, seconds = reply.status_code, perf_counter() - started
        metrics = self._services.metrics
        metrics.count_request(endpoint.method, endpoint.path, status, seconds, reply.n_rows)
        if self._logs_all or status >= 500 or (endpoint.access is Access.WRITE and status < 300):
            # The query and an error's detail may hold users' values, so neither is logged.
            fields = {
                "request_id": request_id.decode(),
                "method": scope["method"],
                "path": scope["path"][:200],
                "status": status,
                "milliseconds": round(seconds * 1000, 3),
            } | ({"code": failure.code} if failure else {})
            level = logging.WARNING if status >= 500 else logging.INFO
            logger.log(level, "request", extra={"fields": fields})
        return reply


class Shortcut:
    """Takes hot routes straight to the gateway: FastAPI's stack costs more than scoring a row."""

    def __init__(self, app: ASGIApp, gateway: Gateway, endpoints: list[Endpoint]) -> None:
        self._app = app
        self._gateway = gateway
        self._hot = [(compile_path(e.path)[0], e) for e in endpoints if e.hot]
        self._find = lru_cache(maxsize=1024)(self._match)

    def _match(self, method: str, path: str) -> tuple[Endpoint, dict[str, str]] | None:
        for pattern, endpoint in self._hot:
            if endpoint.method == method and (match := pattern.match(path)):
                return endpoint, match.groupdict()
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if found := self._find(scope["method"], scope["path"]):
                reply = await self._gateway.answer(found[0], scope, receive, found[1])
                return await reply(scope, receive, send)
            if scope["method"] == "HEAD":
                # The server sees its own scope, and leaves the body out.
                scope = {**scope, "method": "GET"}
        return await self._app(scope, receive, send)


def _as_ours(error: Exception | asyncio.CancelledError, call: Call, request_id: str) -> GdaError:
    if isinstance(error, asyncio.CancelledError):
        if call.client_left:
            return UnreadableError("disconnected", "The connection closed before the reply.")
        return UnavailableError(
            "shutting_down", "The server is shutting down. Nothing was stored. Try again."
        )
    if isinstance(error, GdaError):
        # Its traceback would keep the request's arrays alive until the next garbage collection.
        return error.with_traceback(None)
    logger.error("Unexpected error", exc_info=error, extra={"fields": {"request_id": request_id}})
    if isinstance(error, MemoryError):
        return UnavailableError(
            "out_of_memory", "The server ran out of memory. Try again, or send fewer rows at once."
        )
    if was_cleaned_away(error):
        return UnavailableError(
            "body_lost", "The server's temporary copy of the body was deleted. Send it again."
        )
    return GdaError(
        "internal_error", f"A fault in the server. Its log has the details, under {request_id}."
    )
