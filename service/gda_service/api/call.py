"""One request, as its handler sees it."""

import math
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import parse_qs

from starlette.types import Receive, Scope

from gda_service.api.execution import placement as costs
from gda_service.api.execution.executor import Cost
from gda_service.api.http.json_encoding import BYTES_PER_CELL, Rendered
from gda_service.api.http.replies import Reply
from gda_service.api.http.spool import Spool
from gda_service.api.services import Services
from gda_service.errors import LimitError, UnreadableError
from gda_service.schemas.validation import Query, S, read_options
from gda_service.store.reader import Reader
from gda_service.store.versions import Version
from gda_service.tables.payload import Payload

T = TypeVar("T")


class Call:
    __slots__ = (
        "headers",
        "held",
        "n_rows",
        "path",
        "receive",
        "scope",
        "services",
        "spool",
    )

    def __init__(
        self, services: Services, scope: Scope, receive: Receive, path: dict[str, str]
    ) -> None:
        self.services = services
        self.scope = scope
        self.receive = receive
        self.path = path
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.n_rows = 0
        self.held = 0  # bytes of the bound on heavy work
        self.spool: Spool | None = None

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

    def options(self, schema: type[S]) -> S:
        """For a route without a body."""
        return read_options(schema, {}, self.query())

    def reserve(self, size: int) -> None:
        """Claim room for `size` bytes of work, or be refused."""
        self.held = self.services.admission.grow(self.held, size)

    async def version(self, ref: str) -> Version:
        catalogue = self.services.catalogue
        return catalogue.cached(ref) or await self.services.workers.read(catalogue.resolve, ref)

    async def read(self, query: Callable[[Reader], T]) -> T:
        return await self.services.workers.read(self.services.catalogue.read, query)

    async def render(
        self,
        cells: float,
        remedy: str,
        operation: Callable[..., Rendered],
        *arguments: object,
        flops: float = 0,
    ) -> Reply:
        """A JSON reply whose size is known beforehand. `remedy` is for when that is too large."""
        self.services.limits.check_reply(cells, remedy)
        self.reserve(int(cells * BYTES_PER_CELL))
        cost = costs.writing(cells, flops)
        return Reply((await self.services.workers.compute(cost, operation, *arguments)).body)

    async def score(
        self,
        payload: Payload,
        version: Version,
        cells_per_row: int,
        operation: Callable[..., Rendered],
        *arguments: object,
        fixed_cells: int = 0,
        brief: bool = False,
        in_pieces: bool = False,
    ) -> Rendered:
        """Run `operation(payload, version, *arguments)`, which scores the body's rows.

        `brief` promises that it does no more arithmetic than that, so it may run on the event loop.
        `in_pieces` promises that the reply is arrays and labels, given to `reply_of`.
        """
        cost, reply_bytes = costs.scoring(
            payload, version.model, cells_per_row, fixed_cells, in_pieces=in_pieces
        )
        cost = cost if brief else cost.off_the_loop()
        workers, limits = self.services.workers, self.services.limits
        largest = limits.max_reply_cells * BYTES_PER_CELL
        self.reserve(min(reply_bytes, largest))
        may_be_long = payload.format in costs.MAY_HOLD_MORE or (in_pieces and not cost.is_brief)
        if may_be_long and not cost.needs_helper:
            payload.limits = costs.for_a_thread(limits, reply_bytes)
        try:
            rendered = await workers.compute(cost, operation, payload, version, *arguments)
        except LimitError as error:
            if payload.limits is limits or error.code != "too_many_reply_cells":
                raise
            # The body held more rows, or asked more of each, than its size suggested.
            payload.limits = limits
            self.reserve(largest // 4)
            rendered = await workers.compute(
                Cost(math.inf), operation, payload, version, *arguments
            )
        self.n_rows = rendered.n_rows
        self.services.metrics.count_predictions(version, rendered.predicted)
        return rendered

    def close(self) -> None:
        if self.held:
            self.services.admission.release(self.held)
        if self.spool:
            self.spool.discard()
