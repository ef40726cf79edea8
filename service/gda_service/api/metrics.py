"""Prometheus metrics. Every label comes from a bounded set."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from gda_service.api.counters import Counters, Key, SharedCounters
from gda_service.core.types import Ints
from gda_service.store.versions import Version
from gda_service.tables.labels import label_text

MOST_CLASS_SERIES = 2000
# No model's name can start with an underscore.
OVERFLOW = "_other"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_ROUTE = ("method", "route")
_COUNTERS = {
    "requests": ("Requests answered.", (*_ROUTE, "status")),
    "rows": ("Rows read.", _ROUTE),
    "predictions": ("Rows given each class.", ("model", "class")),
}


def count_by_class(positions: Ints) -> list[tuple[int, int]]:
    """The positions of the classes that occur, each with its number of rows."""
    if len(positions) == 1:
        return [(positions.item(), 1)]
    counts = np.bincount(positions)
    present = counts.nonzero()[0]
    return list(zip(present.tolist(), counts[present].tolist(), strict=True))


class Metrics:
    def __init__(self, shared: SharedCounters | None) -> None:
        self._counters = Counters(shared)
        self._n_class_series = self._counters.count_keys("predictions")

    def count_request(
        self, method: str, route: str, status: int, seconds: float, rows: int
    ) -> None:
        add = self._counters.add
        add(("requests", method, route, status), 1)
        add(("rows", method, route), rows)
        add(("bucket", method, route, bisect_left(_BUCKETS, seconds)), 1)
        add(("seconds", method, route), seconds)

    def count_predictions(self, version: Version, predicted: Iterable[tuple[int, int]]) -> None:
        for position, rows in predicted:
            key = "predictions", version.name, label_text(version.predictor.classes[position])
            if key not in self._counters:
                if self._n_class_series >= MOST_CLASS_SERIES or self._counters.is_nearly_full:
                    key = "predictions", OVERFLOW, OVERFLOW
                else:
                    self._n_class_series += 1
            self._counters.add(key, rows)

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
