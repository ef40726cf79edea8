"""Prometheus metrics. Every label comes from a bounded set."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from gda_service.api.counters import Counters, Key, SharedCounters
from gda_service.core.types import Bools, Ints
from gda_service.store.versions import Version
from gda_service.tables.labels import label_text

MOST_MODEL_SERIES = 2000
# No model's name can start with an underscore.
OVERFLOW = "_other"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_ROUTE = ("method", "route")
_COUNTERS = {
    "requests": ("Requests answered.", (*_ROUTE, "status")),
    "rows": ("Rows read.", _ROUTE),
    "predictions": ("Rows given each class.", ("model", "class")),
    "novel_rows": ("Rows that were novel, under `novelty`.", ("model",)),
}


class Predicted(NamedTuple):
    """What the metrics need of a reply."""

    by_class: Iterable[tuple[int, int]] = ()  # each position that occurs, with its number of rows
    n_novel: int | None = None  # None without `novelty`

    @classmethod
    def of(cls, positions: Ints, novel: Bools | None) -> Self:
        n_novel = None if novel is None else int(np.count_nonzero(novel))
        if len(positions) == 1:
            return cls([(positions.item(), 1)], n_novel)
        counts = np.bincount(positions)
        present = counts.nonzero()[0]
        return cls(list(zip(present.tolist(), counts[present].tolist(), strict=True)), n_novel)


class Metrics:
    def __init__(self, shared: SharedCounters | None) -> None:
        self._counters = Counters(shared)
        self._n_model_series = sum(map(self._counters.count_keys, ("predictions", "novel_rows")))

    def count_request(
        self, method: str, route: str, status: int, seconds: float, rows: int
    ) -> None:
        add = self._counters.add
        add(("requests", method, route, status), 1)
        add(("rows", method, route), rows)
        add(("bucket", method, route, bisect_left(_BUCKETS, seconds)), 1)
        add(("seconds", method, route), seconds)

    def count_predictions(self, version: Version, predicted: Predicted) -> None:
        for position, rows in predicted.by_class:
            label = label_text(version.predictor.classes[position])
            self._add_by_model(("predictions", version.name, label), rows)
        # Even 0 is counted, so that there is a rate before the first novel row.
        if predicted.n_novel is not None:
            self._add_by_model(("novel_rows", version.name), predicted.n_novel)

    def _add_by_model(self, key: Key, amount: int) -> None:
        if key not in self._counters:
            if self._n_model_series >= MOST_MODEL_SERIES or self._counters.is_nearly_full:
                key = key[0], *[OVERFLOW] * (len(key) - 1)
            else:
                self._n_model_series += 1
        self._counters.add(key, amount)

    def exposition(self, store_bytes: int | None) -> bytes:
        """The totals of every worker, in Prometheus's text format."""
        return generate_latest(_Snapshot(self._counters.totals(), store_bytes))


@dataclass(frozen=True)
class _Snapshot:
    totals: dict[Key, float]
    store_bytes: int | None

    def collect(self) -> Iterator[Metric]:
        for name, (description, label_names) in _COUNTERS.items():
            counter = CounterMetricFamily(f"gda_{name}", description, labels=label_names)
            for labels, total in self._series(name):
                counter.add_metric(labels, total)
            yield counter
        description = "Time from a request's headers until its reply is ready."
        durations = HistogramMetricFamily(
            "gda_request_duration_seconds", description, labels=_ROUTE
        )
        bounds = [*map(floatToGoString, _BUCKETS), "+Inf"]
        for labels, seconds in self._series("seconds"):
            counts = (self.totals.get(("bucket", *labels, at), 0) for at in range(len(bounds)))
            durations.add_metric(
                labels, list(zip(bounds, accumulate(counts), strict=True)), seconds
            )
        yield durations
        yield GaugeMetricFamily("gda_store_bytes", "The store's size.", self.store_bytes)

    def _series(self, name: str) -> Iterator[tuple[list[str], float]]:
        return ((list(map(str, key[1:])), n) for key, n in self.totals.items() if key[0] == name)
