"""One request, as its handler sees it."""

import asyncio
from collections.abc import Callable
from urllib.parse import parse_qs

from pydantic import BaseModel
from starlette.types import Receive, Scope

from gda_service.api.execution.admission import RequestBudget
from gda_service.api.execution.placement import Place, is_small, place_for
from gda_service.api.http.spool import Spool
from gda_service.api.services import Services
from gda_service.budget import Budget
from gda_service.errors import UnreadableError
from gda_service.schemas.validation import Query, read_options
from gda_service.store.reader import Reader
from gda_service.store.versions import Version
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload


class Call:
    spool: Spool | None = None  # of a large body
    client_left = False
    _budget: RequestBudget | None = None
    _watcher: asyncio.Task[None] | None = None

    def __init__(
        self, services: Services, scope: Scope, receive: Receive, path: dict[str, str]
    ) -> None:
        self.services = services
        self.scope = scope
        self.receive = receive
        self.path = path
        self.headers: dict[bytes, bytes] = dict(scope["headers"])

    @property
    def budget(self) -> RequestBudget:
        """Made on first use, which the smallest requests never reach."""
        if self._budget is None:
            self._budget = RequestBudget(self.services.limits, self.services.admission)
        return self._budget

    def header(self, name: bytes) -> str | None:
        """Repeated lines are joined with commas, as HTTP defines."""
        if name not in self.headers:
            return None
        return b", ".join(v for key, v in self.scope["headers"] if key == name).decode("latin-1")

    def query(self) -> Query:
        if not (text := self.scope["query_string"]):
            return {}
        try:
            return parse_qs(text.decode(), keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise UnreadableError(
                "invalid_query", "The query is not UTF-8. Percent-encode it from UTF-8."
            ) from None

    def options[S: BaseModel](self, schema: type[S]) -> S:
        """For a route without a body."""
        return read_options(schema, {}, self.query())

    async def body_options[S: BaseModel](self, payload: Payload, schema: type[S]) -> S:
        """Only a JSON body must be parsed to find them."""
        if payload.format is not Format.JSON:
            return payload.options(schema)
        return await self.run(
            _options, payload, schema, place=place_for(payload, is_brief=is_small(payload))
        )

    async def version(self, ref: str) -> Version:
        catalogue, executor = self.services.catalogue, self.services.executor
        if version := catalogue.cached(ref):
            return version
        # After a write, every request misses the cache. One look-up then serves them all.
        async with executor.one_at_a_time(("find", ref), is_bounded=False):
            return catalogue.cached(ref) or await executor.read(catalogue.resolve, ref)

    async def read[T](self, query: Callable[[Reader], T]) -> T:
        return await self.services.executor.read(self.services.catalogue.read, query)

    async def run[*Ts, T](
        self, job: Callable[[*Ts, Budget], T], *arguments: *Ts, place: Place = Place.THREAD
    ) -> T:
        """Call `job(*arguments, budget)`, once the body has been received."""
        if place is Place.LOOP:
            return job(*arguments, self.budget)
        self.cancel_if_client_leaves()
        return await self.services.executor.run(place, job, arguments, self.budget)

    def cancel_if_client_leaves(self) -> None:
        if self._watcher is None and (request := asyncio.current_task()):
            self._watcher = asyncio.create_task(self._watch(request))

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self._budget:
            self._budget.close()
        if self.spool:
            self.spool.discard()

    async def _watch(self, request: asyncio.Task[object]) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        self.client_left = True
        request.cancel()


def _options[S: BaseModel](payload: Payload, schema: type[S], _: Budget) -> S:
    return payload.options(schema)
