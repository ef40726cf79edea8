"""Send a request until it is answered, and turn a refusal into an exception."""

import random
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import httpx
from pydantic import ValidationError

from gda_service.errors import Cause, GdaError
from gda_service.schemas.service import Problem

type Progress = Callable[[int, int | None], None]
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 60.0
# A proxy answers 502 or 504 while the server restarts, or if it has just closed the connection.
_TRANSIENT_STATUSES = (502, 503, 504)
# Unlike a wrong URL or header, these may be gone a moment later.
_TRANSIENT = (
    httpx.TimeoutException,
    httpx.NetworkError,
    httpx.RemoteProtocolError,
    httpx.ProxyError,
)


class ServiceError(GdaError):
    """The server refused: `detail` is its message, `code` its name, and `status` HTTP's."""

    def __init__(self, code: str, detail: str, causes: Sequence[Cause], status: int) -> None:
        super().__init__(code, detail, causes)
        self.status = status
        self.args = (*self.args, status)


class UnreachableError(GdaError):
    """No reply came. A write may have been made even so."""


@dataclass(frozen=True)
class Body:
    chunks: Callable[[], Iterable[bytes]]  # called afresh for each attempt
    size: int | None
    media_type: str
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Transport:
    http: httpx.Client
    retries: int
    progress: Progress | None
    conditions: Mapping[str, str] = field(default_factory=dict)  # headers for every write

    def send(
        self,
        method: str,
        path: str,
        body: Body | None,
        query: Mapping[str, list[str]],
        *,
        writes: bool,
        accept: str | None,
    ) -> httpx.Response:
        # All attempts share one key, so that the server makes a write only once.
        headers = {"Idempotency-Key": str(uuid.uuid4()), **self.conditions} if writes else {}
        if accept:
            headers["Accept"] = accept
        if body:
            headers |= {"Content-Type": body.media_type, **body.headers}
            if body.size is not None:
                headers["Content-Length"] = str(body.size)
        attempt = 0
        while True:
            is_last, wait = attempt >= self.retries, _FIRST_WAIT * 2**attempt
            content = self._sent(body) if body else None
            try:
                reply = self.http.request(
                    method, path, params=query, headers=headers, content=content
                )
            except httpx.RequestError as error:
                if is_last or not isinstance(error, _TRANSIENT):
                    raise self._unreachable(error) from error
            else:
                if reply.is_success:
                    return reply
                if is_last or reply.status_code not in _TRANSIENT_STATUSES:
                    raise refusal(reply)
                if (asked := reply.headers.get("Retry-After", "")).isdecimal():
                    wait = max(wait, float(asked))
            # Jitter, so that clients that were refused together do not retry together.
            time.sleep(min(wait, _LONGEST_WAIT) * random.uniform(1, 1.25))
            attempt += 1

    def _sent(self, body: Body) -> Iterator[bytes]:
        done = 0
        for chunk in body.chunks():
            yield chunk
            if self.progress:
                self.progress(done := done + len(chunk), body.size)

    def _unreachable(self, error: httpx.RequestError) -> UnreachableError:
        # The message for a bad header would show the key.
        cause = "" if isinstance(error, httpx.LocalProtocolError) else str(error).rstrip(".")
        return UnreachableError(
            "unreachable",
            f"No reply from {_shown(self.http.base_url)} ({cause or type(error).__name__}). Check "
            "the URL, and that `gda-service serve` is running there.",
        )


def refusal(reply: httpx.Response) -> ServiceError:
    """For an error, or any other reply that is not what was asked for."""
    try:
        problem = Problem.model_validate_json(reply.content, extra="ignore")
    except ValidationError:
        detail = (
            f"{_shown(reply.url)} answered {reply.status_code} {reply.reason_phrase}, but not as "
            "gda-service does. Check the URL, and any proxy on the way."
        )
        return ServiceError("unexpected_reply", detail, (), reply.status_code)
    causes = [Cause(tuple(cause.loc), cause.message) for cause in problem.errors]
    return ServiceError(problem.code, problem.detail, causes, reply.status_code)


def _shown(url: httpx.URL) -> str:
    return str(url.copy_with(userinfo=b"", query=None))
