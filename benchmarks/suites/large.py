"""Large inputs: a gigabyte of CSV, embeddings, growth with each dimension, and the limits."""

import math
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import BenchmarkError, in_process, load, machine, report
from benchmarks.harness.connection import Connection
from benchmarks.harness.data import gaussian_classes, to_json
from benchmarks.harness.forms import Body, body_of
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server, gda_service, peer
from benchmarks.peers.estimators import PEERS

GIGABYTE = 10**9
MEMORY_CAP = 2 * 2**30
_POLARS = """
import sys, timeit, polars
print(min(timeit.repeat(lambda: polars.read_csv(sys.argv[1]), number=1, repeat=2)))
"""


def run(quick: bool) -> Iterator[Figure]:
    for measure in (_csv, _embeddings, _growth, _refusals):
        with machine.scratch() as folder:
            yield from measure(folder, quick)


def watched(server: Server, action: Callable[[], object]) -> tuple[float, float]:
    """An action's seconds, and the most megabytes that the server's processes held meanwhile."""
    done, readings = threading.Event(), [server.memory()]

    def watch() -> None:
        while not done.wait(0.05):
            readings.append(server.memory())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        started = time.perf_counter()
        action()
        return time.perf_counter() - started, max(readings)
    finally:
        done.set()
        watcher.join()


def _csv(folder: Path, quick: bool) -> Iterator[Figure]:
    report.progress("Fitting a gigabyte of CSV")
    data = gaussian_classes(20_000, n_features=32, n_classes=10)
    header, _, lines = body_of("csv", data.rows, data.labels).content.partition(b"\n")
    files = {"third": folder / "third.csv", "whole": folder / "whole.csv"}
    for copies, path in enumerate(files.values()):
        with path.open("wb") as file:
            file.writelines(
                [
                    header + b"\n",
                    *[lines] * (math.ceil(GIGABYTE / 3 / len(lines)) * (1 + 2 * copies)),
                ]
            )
    peaks = dict.fromkeys(files, 0.0)

    def ours(size: str) -> float:
        with (
            gda_service(folder / "gda.db") as server,
            Connection(server) as line,
            files[size].open("rb") as file,
        ):
            # Warm, as pandas is: the first file of a server's life also imports Polars.
            line.call("PUT", "/models/m?target=label", header + b"\n" + lines, "text/csv")
            seconds, peak = watched(
                server, partial(line.call, "PUT", "/models/m?target=label", file, "text/csv")
            )
        peaks[size] = max(peaks[size], peak)
        return seconds

    def peak_of_many() -> float:
        with (
            gda_service(folder / "gda.db") as server,
            Connection(server) as line,
            files["third"].open("rb") as file,
        ):
            fit = partial(line.call, "PUT", "/models/m?target=label", file, "text/csv")
            return watched(server, lambda: [fit() for _ in range(10)])[1]

    def theirs(solver: str) -> float:
        with (
            peer("sklearn_app", folder) as server,
            Connection(server) as line,
            files["whole"].open("rb") as file,
        ):
            fit = partial(line.call, "PUT", f"/model?form=csv&estimator={solver}")
            fit(header + b"\n" + lines)
            return in_process.seconds(partial(fit, file))

    def parsing_alone() -> float:
        """In a new process, which has this one's single core."""
        return float(subprocess.check_output([sys.executable, "-c", _POLARS, files["whole"]]))

    measures = {size: partial(ours, size) for size in files} | {
        name: partial(theirs, name) for name in PEERS["qda"]
    }
    times = load.interleaved_medians(measures | {"Polars": parsing_alone}, 1 if quick else 3)
    whole, third = times.pop("whole"), times.pop("third")
    yield Figure("1 GB of CSV: upload and fit", whole, "s")
    yield Figure("1 GB of CSV: Polars alone, from disk", times.pop("Polars"), "s")
    yield Figure("1 GB of CSV: pandas and scikit-learn", min(times.values()), "s")
    yield Figure(
        "1 GB of CSV: ratio to pandas and scikit-learn",
        min(times.values()) / whole,
        "x",
    )
    yield Figure("1 GB of CSV: peak memory", peaks["whole"], "MB")
    yield Figure("Ten thirds in a row: peak memory", peak_of_many(), "MB")
    yield Figure("1 GB of CSV: time over a third's", whole / third, "x")
    yield Figure(
        "1 GB of CSV: memory over a third's",
        peaks["whole"] / peaks["third"],
        "x",
    )


def _embeddings(folder: Path, quick: bool) -> Iterator[Figure]:
    report.progress("Fitting embeddings")
    rng, labels = np.random.default_rng(0), np.arange(100_000) % 1000
    rows = rng.standard_normal((100_000, 768)) + rng.standard_normal((1000, 768))[labels] / 5
    body, database = body_of("npy", rows, labels), folder / "gda.db"
    with (
        gda_service(database) as server,
        Connection(server) as line,
        peer("sklearn_app", folder) as their_server,
        Connection(their_server) as their_line,
    ):
        path = f"/models/m?variant=lda&target={body.target}"
        ours = partial(line.call, "PUT", path, body.content, body.media_type)
        ours()

        def theirs(solver: str) -> float:
            path = f"/model?form=npy&estimator={solver}"
            return in_process.seconds(partial(their_line.call, "PUT", path, body.content))

        # Its "svd" solver is slower still at this size.
        measures = {"ours": partial(in_process.seconds, ours)} | {
            name: partial(theirs, name) for name in PEERS["lda"][1:]
        }
        times = load.interleaved_medians(measures, 1 if quick else 3)
        seconds = times.pop("ours")
        yield Figure("Embeddings: upload and fit", seconds, "s")
        yield Figure(
            "Embeddings: ratio to scikit-learn",
            min(times.values()) / seconds,
            "x",
        )
        one_row = load.wrk(
            server, "/models/m/posterior", to_json(rows=rows[:1]), connections=1, seconds=3
        )
        yield Figure("Embeddings: one row", one_row.median_ms, "ms")
        n_versions = server.call("GET", "/models/m").json()["version"]
    # The lock file's reserve of disk space does not grow with the versions.
    files = [file for file in folder.glob("gda.db*") if file.name != "gda.db-lock"]
    stored = sum(file.stat().st_size for file in files) / n_versions / 1e6
    yield Figure("Embeddings: stored per version", stored, "MB")


def _growth(folder: Path, quick: bool) -> Iterator[Figure]:
    """Fit `qda` and score as many rows."""
    report.progress("Growing each dimension tenfold")
    shapes = {
        "usual": (50_000, 32, 10),
        "rows": (500_000, 32, 10),
        "features": (50_000, 320, 10),
        "classes": (50_000, 32, 100),
    }
    results = {}
    for name, shape in shapes.items():
        data = gaussian_classes(*shape)
        fit, query = body_of("npy", data.rows, data.labels), body_of("npy", data.rows)
        with gda_service(folder / f"{name}.db") as server, Connection(server) as line:
            job = partial(_fit_and_score, line, fit, query)
            idle = server.memory()
            runs = [watched(server, job) for _ in range(2 if quick else 4)]
            results[name] = (
                min(seconds for seconds, _ in runs),
                max(peak for _, peak in runs) - idle,
            )
    for name in ("rows", "features", "classes"):
        seconds, megabytes = np.divide(results[name], results["usual"])
        yield Figure(f"Ten times the {name}: time", seconds, "x")
        yield Figure(f"Ten times the {name}: memory above idle", megabytes, "x")


def _fit_and_score(line: Connection, fit: Body, query: Body) -> None:
    line.call("PUT", f"/models/m?variant=qda&target={fit.target}", fit.content, fit.media_type)
    line.call("POST", "/models/m/posterior", query.content, query.media_type, query.media_type)


def _refusals(folder: Path, quick: bool) -> Iterator[Figure]:
    report.progress("Passing each limit, under a memory cap")

    def fit(n_features: int, n_classes: int, variant: str) -> tuple[str, str, bytes]:
        rows = np.ones((n_classes, n_features), dtype=int)
        return "PUT", "/models/n", to_json(rows=rows, labels=np.arange(n_classes), variant=variant)

    requests = {
        "too_many_json_bytes": ("PUT", "/models/n", b" " * (128 * 2**20 + 1)),
        "too_many_request_cells": ("PUT", "/models/n", b'{"rows":[' + b"0," * 30_000_000 + b"0]}"),
        "too_many_reply_cells": (
            "POST",
            "/models/m/posterior",
            to_json(rows=np.ones(30_000, dtype=int)),
        ),
        "too_many_full_features": fit(4097, 2, "lda"),
        "too_many_features": fit(100_001, 2, "gnb"),
        "too_many_classes": fit(1, 10_001, "gnb"),
        "too_many_model_bytes": fit(4096, 2, "qda"),
    }
    with gda_service(folder / "gda.db") as server, Connection(server) as line:
        psutil.Process(server.process.pid).rlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        line.call("PUT", "/models/m", to_json(rows=np.arange(1000.0), labels=np.arange(1000)))
        for code, request in requests.items():
            refuse = partial(line.call, *request, expected=(413,))
            if code.encode() not in refuse():
                raise BenchmarkError(f"the refusal does not name {code}")
            yield Figure(f"Refusal: {code}", in_process.seconds(refuse), "s")
