"""Score the small requests that arrive together in one pass.

A small request's time goes on calls, not arithmetic, and those that the event loop picked up in one
iteration can share them. None ever waits for another to arrive, and each gets the reply, bit for
bit, that it would have got alone.
"""

import asyncio
from collections.abc import Sequence
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np

from gda_service.api.execution.placement import scores_briefly
from gda_service.api.http.json_encoding import to_json
from gda_service.api.http.replies import Reply
from gda_service.api.metrics import Metrics, Predicted
from gda_service.budget import Budget
from gda_service.core.types import Floats
from gda_service.errors import GdaError
from gda_service.prediction.alarm import Alarm
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.scoring import PosteriorOptions, PredictOptions
from gda_service.store.catalogue import Catalogue
from gda_service.store.versions import Version
from gda_service.tables.arrays import all_finite
from gda_service.tables.dataset import Meter
from gda_service.tables.payload import Payload
from gda_service.tables.table import CELLS_AT_ONCE

type _Key = tuple[str, type[PredictOptions]]

# These change how rows are read, but not how they are scored.
_ORDINARY_OPTIONS = frozenset({"model", "features", "ignore"})


class Batcher:
    def __init__(self, catalogue: Catalogue, metrics: Metrics) -> None:
        self._catalogue = catalogue
        self._metrics = metrics
        self._alarms = WeakKeyDictionary[Predictor, Alarm]()
        self._waiting: dict[_Key, list[tuple[Payload, asyncio.Future[Reply | None]]]] = {}

    def submit(
        self, payload: Payload, ref: str, schema: type[PredictOptions]
    ) -> asyncio.Future[Reply | None]:
        """The reply, or None if the request must go alone, as one that has an error does."""
        loop = asyncio.get_running_loop()
        if (batch := self._waiting.get((ref, schema))) is None:
            batch = self._waiting[ref, schema] = []
            loop.call_soon(self._run, ref, schema)
        future = loop.create_future()
        batch.append((payload, future))
        return future

    def _run(self, ref: str, schema: type[PredictOptions]) -> None:
        batch = self._waiting.pop((ref, schema))
        replies: dict[int, Reply] = {}
        try:
            # Every request here arrived before this look-up, so one is fresh enough for all.
            if version := self._catalogue.cached(ref):
                replies = self._answer([payload for payload, _ in batch], version, schema, ref)
        except GdaError:
            pass
        finally:
            for position, (_, future) in enumerate(batch):
                if not future.cancelled():
                    future.set_result(replies.get(position))

    def _answer(
        self, payloads: Sequence[Payload], version: Version, schema: type[PredictOptions], ref: str
    ) -> dict[int, Reply]:
        """By position, for the requests that ask nothing special."""
        predictor, with_probabilities = version.predictor, schema is PosteriorOptions
        cells = predictor.cells_per_label + with_probabilities * len(predictor.classes)
        cells += bool(predictor.novelty())
        largest = max(payloads, key=lambda payload: payload.size)
        if not scores_briefly(predictor, largest, cells):
            return {}
        most_rows = min(largest.limits.max_reply_cells // cells, predictor.model.kernel.block_rows)
        most_rows = min(most_rows, CELLS_AT_ONCE // len(predictor.model.features))
        sizes, values = _ordinary_rows(payloads, predictor, schema, ref, most_rows)
        if not sizes:
            return {}
        ends = list(accumulate(sizes.values()))
        spans = list(map(slice, [0, *ends], ends, strict=False))
        encoded = predictor.encoder.encode(values)
        predicted, scores = predictor.classify_together([encoded[at] for at in spans])
        novel, alarm = None, self._alarm(predictor)
        if alarm and (novel := alarm.novel(encoded, scores.best())) is None:
            return {}
        self._metrics.count_predictions(version, Predicted.of(predicted, novel))
        labels = predictor.labels_at(predicted).tolist()
        matrix = np.ascontiguousarray(scores.probabilities()) if with_probabilities else None
        fields = {"model": version.name, "version": version.number, "classes": predictor.classes}
        n_missing = (
            predictor.encoder.unmeasured(values).sum(axis=1).tolist()
            if predictor.has_learned_gaps
            else None
        )
        replies = {}
        for (position, n_rows), at in zip(sizes.items(), spans, strict=True):
            fields["labels"] = labels[at]
            if matrix is not None:
                fields["probabilities"] = matrix[at]
            if novel is not None:
                fields["novel"] = novel[at]
            if n_missing is not None:
                fields["n_missing"] = n_missing[at]
            if alarm and alarm.notes:
                fields["notes"] = alarm.notes
            replies[position] = Reply(to_json(fields), n_rows=n_rows)
        return replies

    def _alarm(self, predictor: Predictor) -> Alarm | None:
        if predictor.novelty() and predictor not in self._alarms:
            self._alarms[predictor] = Alarm(predictor)
        return self._alarms.get(predictor)


def _ordinary_rows(
    payloads: Sequence[Payload],
    predictor: Predictor,
    schema: type[PredictOptions],
    ref: str,
    most_rows: int,
) -> tuple[dict[int, int], Floats]:
    """The number of rows in each request that can go with the others, and all their cells."""
    n_records, packed, blocks = {}, [], {}
    for position, payload in enumerate(payloads):
        rows = payload.bare_rows()
        if (found := predictor.plain_records.read(rows)) is not None and len(rows) <= most_rows:
            n_records[position] = len(rows)
            packed.append(found)
            continue
        block = _cells(payload, predictor, schema, ref)
        if block is not None and len(block) <= most_rows:
            blocks[position] = block
    parts = [predictor.plain_records.cells(packed, sum(n_records.values()))] if packed else []
    parts += blocks.values()
    sizes = n_records | {position: len(block) for position, block in blocks.items()}
    return sizes, parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)])


def _cells(
    payload: Payload, predictor: Predictor, schema: type[PredictOptions], ref: str
) -> Floats | None:
    """None if they need marginalising, or the request asks for something special."""
    encoding, rows = predictor.encoding, payload.bare_rows()
    is_matrix = isinstance(rows, np.ndarray) and rows.shape[1:] == (len(encoding.names),)
    if is_matrix and encoding.is_plain and not encoding.na_values and all_finite(rows):
        return np.asarray(rows)
    options = payload.options(schema)
    if not (options.model_fields_set <= _ORDINARY_OPTIONS and options.model in (None, ref)):
        return None
    table, *others = payload.dataset(options).tables(Meter(Budget(payload.limits)), encoding)
    needs_more = others or table.new_levels or (table.has_gaps and table.unlearned_gaps().any())
    return None if needs_more else table.values
