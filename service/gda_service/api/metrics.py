"""Prometheus metrics. Every label comes from a bounded set."""

import os
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from gda_service.tables.labels import label_text
from gda_service.versions import Version

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
MOST_CLASS_SERIES = 2000
# No model's name can start with an underscore.
OVERFLOW = "_other"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    """Looking a series up by its labels costs more than counting, so each is looked up once."""

    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        route = ("method", "route")
        self._requests = Counter(
            "gda_requests", "Requests answered.", (*route, "status"), registry=registry
        )
        self._seconds = Histogram(
            "gda_request_duration_seconds",
            "Time from a request's headers until its reply is ready.",
            route,
            buckets=_BUCKETS,
            registry=registry,
        )
        self._rows = Counter("gda_rows", "Rows read.", route, registry=registry)
        self._predictions = Counter(
            "gda_predictions", "Rows given each class.", ("model", "class"), registry=registry
        )
        self._store_bytes = Gauge(
            "gda_store_bytes",
            "The store's size.",
            registry=registry,
            multiprocess_mode="mostrecent",
        )
        self._by_outcome: dict[tuple[str, str, int], tuple[Counter, Histogram, Counter]] = {}
        self._by_class: dict[tuple[str, object, type], Counter] = {}

    def count_request(
        self, method: str, route: str, status: int, seconds: float, rows: int
    ) -> None:
        if (series := self._by_outcome.get((method, route, status))) is None:
            series = self._by_outcome[method, route, status] = (
                self._requests.labels(method, route, status),
                self._seconds.labels(method, route),
                self._rows.labels(method, route),
            )
        series[0].inc()
        series[1].observe(seconds)
        if rows:
            series[2].inc(rows)

    def count_predictions(self, version: Version, predicted: Iterable[tuple[int, int]]) -> None:
        classes = version.model.classes
        for position, rows in predicted:
            key = version.name, classes[position], type(classes[0])
            if (series := self._by_class.get(key)) is None:
                if len(self._by_class) < MOST_CLASS_SERIES:
                    series = self._predictions.labels(version.name, label_text(classes[position]))
                    self._by_class[key] = series
                else:
                    series = self._predictions.labels(OVERFLOW, OVERFLOW)
            series.inc(rows)

    def exposition(self, store_bytes: int | None) -> bytes:
        """The totals of every worker, in Prometheus's text format."""
        if store_bytes is not None:
            self._store_bytes.set(store_bytes)
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        everyone = CollectorRegistry()
        MultiProcessCollector(everyone)  # type: ignore[no-untyped-call]
        return generate_latest(everyone)
