"""Score the small requests that arrive together in one pass.

A small request's time goes on calls, not arithmetic, and those that the event loop picked up in the
same turn can share them. None ever waits for another to arrive, and each gets the reply, bit for
bit, that it would have got alone.
"""

import asyncio
from typing import TypeAlias

from gda_service.api.execution import placement as costs
from gda_service.api.http.json_encoding import Rendered
from gda_service.api.metrics import Metrics
from gda_service.prediction.outputs import classify_together, reply_cells_per_row
from gda_service.schemas.scoring import PredictOptions
from gda_service.store.catalogue import Catalogue
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload

_LARGEST_BYTES = 128 << 10
_PLAIN_FORMATS = (Format.JSON, Format.NPY)
_Key: TypeAlias = tuple[str, type[PredictOptions]]


def is_small(payload: Payload) -> bool:
    """Whether it can be parsed on the event loop."""
    return payload.size <= _LARGEST_BYTES and payload.format in _PLAIN_FORMATS


class Batcher:
    def __init__(self, catalogue: Catalogue, metrics: Metrics) -> None:
        self._catalogue = catalogue
        self._metrics = metrics
        self._waiting: dict[_Key, list[tuple[Payload, asyncio.Future[Rendered | None]]]] = {}

    def submit(
        self, payload: Payload, ref: str, schema: type[PredictOptions]
    ) -> asyncio.Future[Rendered | None]:
        """The reply, or None if the request must go alone: a bad one gets its error so."""
        loop = asyncio.get_running_loop()
        if (batch := self._waiting.get((ref, schema))) is None:
            batch = self._waiting[ref, schema] = []
            loop.call_soon(self._run, ref, schema)
        future = loop.create_future()
        batch.append((payload, future))
        return future

    def _run(self, ref: str, schema: type[PredictOptions]) -> None:
        batch = self._waiting.pop((ref, schema))
        payloads = [payload for payload, _ in batch]
        replies: dict[int, Rendered] = {}
        try:
            # Every request here arrived before this look-up, so one is fresh enough for all.
            if (version := self._catalogue.cached(ref)) is not None:
                largest = max(payloads, key=lambda payload: payload.size)
                per_row = reply_cells_per_row(schema, version.model)
                if costs.scoring(largest, version.model, per_row, absolute=False)[0].is_brief:
                    replies, predicted = classify_together(payloads, version, schema, ref)
                    self._metrics.count_predictions(version, predicted)
        finally:
            for position, (_, future) in enumerate(batch):
                if not future.cancelled():
                    future.set_result(replies.get(position))
