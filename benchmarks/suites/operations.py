"""The service under a large fit, with many stored models, and under a stream of updates."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import BenchmarkError, load, machine, report
from benchmarks.harness.data import gaussian_classes, to_json
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server, gda_service

LARGE_FIT_BYTES = 100_000_000
PROBE_INTERVAL_SECONDS = 0.01

MODEL = "/models/small"


class SmallModel:
    """Request bodies for a model with 4 features and 3 classes."""

    def __init__(self) -> None:
        training, one_more = gaussian_classes(151, n_features=4, n_classes=3).split(150)
        self.fit = training.body(variant="qda")
        self.predict = to_json(rows=one_more.rows)
        self.update = one_more.body()


def run(quick: bool) -> Iterator[Figure]:
    load.require_wrk()
    small = SmallModel()
    for measure in (_during_a_large_fit, _with_many_models, _durable_updates):
        with machine.scratch() as folder:
            yield from measure(folder, small, quick)


def _during_a_large_fit(folder: Path, small: SmallModel, quick: bool) -> Iterator[Figure]:
    body = _large_fit_body()
    fit = f"a {len(body) / 1e6:.0f} MB fit"
    report.progress(f"Probing during {fit}")
    with gda_service(folder / "gda.db") as server, ThreadPoolExecutor(3) as threads:
        server.call("PUT", MODEL, small.fit)
        probes = {
            "health probe": partial(server.call, "GET", "/health/ready"),
            "one-row prediction": partial(server.call, "POST", f"{MODEL}/predict", small.predict),
        }
        for probe in probes.values():
            probe()  # Warm up. Fitting gets no warm-up: a user's first large fit counts too.

        def fit_repeatedly() -> list[float]:
            replies = (server.call("PUT", "/models/large", body) for _ in range(1 if quick else 5))
            return [reply.elapsed.total_seconds() for reply in replies]

        fitting = threads.submit(fit_repeatedly)
        watch = partial(load.paced_latencies, interval=PROBE_INTERVAL_SECONDS, until=fitting.done)
        watchers = {name: threads.submit(watch, probe) for name, probe in probes.items()}

        yield Figure(f"Time of {fit}, while probed", float(np.median(fitting.result())), "s")
        for name, watcher in watchers.items():
            latencies = watcher.result()
            p99 = float(np.percentile(latencies, 99))
            yield Figure(f"During {fit}: {name}, p99", p99, "ms")
            yield Figure(f"During {fit}: {name}, slowest", max(latencies), "ms")


def _large_fit_body() -> bytes:
    data = partial(gaussian_classes, n_features=32, n_classes=10)
    bytes_per_row = len(data(1000).body()) / 1000
    return data(round(LARGE_FIT_BYTES / bytes_per_row)).body(variant="qda")


def _with_many_models(folder: Path, small: SmallModel, quick: bool) -> Iterator[Figure]:
    n_models, rounds, seconds = (1_000, 3, 1) if quick else (10_000, 7, 2)
    few, many = "1 model", f"{n_models:,} models"
    databases = {few: folder / "few.db", many: folder / "many.db"}
    report.progress(f"Storing {many}")
    for name, count in ((few, 1), (many, n_models)):
        with gda_service(databases[name]) as server:
            for number in range(1, count):
                server.call("PUT", f"/models/other-{number}", small.fit)
            # Stored last, so that a scan of the table would not find it early.
            server.call("PUT", MODEL, small.fit)

    def compare(what: str, unit: str, medians: dict[str, float]) -> Iterator[Figure]:
        for name, median in medians.items():
            yield Figure(f"{what}: {name}", median, unit)
        ratio = medians[many] / medians[few]
        yield Figure(f"{what}: {many} over {few}", ratio, "x")

    def start_up(database: Path) -> float:
        with gda_service(database) as server:
            return server.seconds_to_ready

    def latency(server: Server) -> float:
        path = f"{MODEL}/predict"
        return load.wrk(server, path, small.predict, connections=1, seconds=seconds).median_ms

    report.progress(f"Comparing {few} with {many}")
    starts = {name: partial(start_up, database) for name, database in databases.items()}
    yield from compare("Time to ready", "s", load.interleaved_medians(starts, rounds))
    with gda_service(databases[few]) as sparse, gda_service(databases[many]) as crowded:
        latencies = {few: partial(latency, sparse), many: partial(latency, crowded)}
        load.interleaved_medians(latencies, rounds=1)  # Warm up.
        yield from compare("Warm latency", "ms", load.interleaved_medians(latencies, rounds))


def _durable_updates(folder: Path, small: SmallModel, quick: bool) -> Iterator[Figure]:
    report.progress("Timing updates")
    rounds, seconds = (1, 2) if quick else (5, 3)
    database = folder / "gda.db"
    with gda_service(database) as server:
        acknowledged = sum(server.call("PUT", MODEL, small.fit).json()["counts"])

        def rate(clients: int) -> float:
            nonlocal acknowledged
            path = f"{MODEL}/update"
            seen = load.wrk(server, path, small.update, connections=clients, seconds=seconds)
            acknowledged += seen.replies  # Each update adds one row.
            return seen.per_second

        rate(clients=1)  # Warm up.
        rates = load.interleaved_medians(
            {"1 client": partial(rate, 1), "8 clients": partial(rate, 8)}, rounds
        )
        server.kill()

    # The rate only counts if the updates outlive a crash. There may be a few extra: those
    # that wrk sent at the end of a run and did not wait for.
    with gda_service(database) as server:
        stored = sum(server.call("GET", MODEL).json()["counts"])
    if stored < acknowledged:
        raise BenchmarkError(f"{acknowledged} rows were acknowledged, but {stored} survived a kill")
    for name, per_second in rates.items():
        yield Figure(f"Durable updates: {name}", per_second, "/s")
