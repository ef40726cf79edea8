"""Posteriors from `qda` with 32 features and 10 classes, on one core, beside the peers."""

import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from benchmarks.harness import BenchmarkError, environments, load, machine, report
from benchmarks.harness.contenders import (
    Contender,
    ExactOnnxBaseline,
    GdaService,
    MLServer,
    OnnxBaseline,
)
from benchmarks.harness.data import Matrix, gaussian_classes
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server

TRAINING_ROWS = 10_000


@dataclass(frozen=True)
class Case:
    """A request size, and the least multiple of each peer's rate that we must reach."""

    n_rows: int
    connections: int
    seconds: int
    floors: Mapping[str, float]


CASES = (
    Case(1, connections=16, seconds=4, floors={MLServer.name: 6}),
    Case(100, connections=16, seconds=4, floors={MLServer.name: 3}),
    # Longer, since wrk counts whole replies and there are few of these in a second.
    Case(10_000, connections=2, seconds=10, floors={MLServer.name: 2}),
)


def run(quick: bool) -> Iterator[Figure]:
    load.require_wrk()
    report.print_setting(
        {
            MLServer.name: environments.versions("mlserver", "mlserver", "scikit-learn"),
            OnnxBaseline.name: environments.versions("onnx", "fastapi", "onnxruntime", "orjson"),
        }
    )
    n_rows = TRAINING_ROWS + max(case.n_rows for case in CASES)
    training, unseen = gaussian_classes(n_rows, n_features=32, n_classes=10).split(TRAINING_ROWS)
    reference = QuadraticDiscriminantAnalysis().fit(training.rows, training.labels)

    with machine.scratch() as folder:
        ours = GdaService(folder / "ours", training)
        mlserver = MLServer(folder / "mlserver", training)
        baseline = OnnxBaseline(folder / "onnx", training)
        exact = ExactOnnxBaseline(folder / "exact", training)

        with ExitStack() as stack:
            field = {
                each: stack.enter_context(each.start())
                for each in (ours, mlserver, baseline, exact)
            }
            for case in CASES:
                rows = unseen.rows[: case.n_rows]
                for contender, server in field.items():
                    _check(contender, server, rows, reference.predict_proba(rows))
                yield from _race(field, case, rows, quick)

        seconds, megabytes = _footprint(ours, unseen.rows[:1], quick)
        yield Figure(f"Time to ready: {ours.name}", seconds, "s")
        yield Figure(f"Idle memory: {ours.name}", megabytes, "MB")
        seconds, megabytes = _footprint(mlserver, unseen.rows[:1], quick)
        yield Figure(f"Time to ready: {mlserver.name}", seconds, "s")
        yield Figure(f"Idle memory: {mlserver.name}", megabytes, "MB")


def _check(contender: Contender, server: Server, rows: Matrix, expected: Matrix) -> None:
    """Refuse to time a server that gives wrong answers."""
    given = contender.posteriors(server, rows)
    gap = np.abs(given - expected).max() if given.shape == expected.shape else np.inf
    if not gap <= contender.tolerance:
        raise BenchmarkError(
            f"{contender.name}'s probabilities differ from scikit-learn's by {gap:.1e}; "
            f"at most {contender.tolerance:.0e} is allowed"
        )


def _race(
    field: Mapping[Contender, Server], case: Case, rows: Matrix, quick: bool
) -> Iterator[Figure]:
    size = "1 row" if case.n_rows == 1 else f"{case.n_rows:,} rows"
    report.progress(f"Timing {size} a request")

    def rate(contender: Contender, seconds: int) -> float:
        server, body = field[contender], contender.body(rows)
        return load.wrk(
            server, contender.path, body, connections=case.connections, seconds=seconds
        ).per_second

    for contender in field:
        rate(contender, seconds=1)  # Warm up.
    rounds, seconds = (1, case.seconds // 2) if quick else (5, case.seconds)
    rates = load.interleaved_medians(
        {contender.name: partial(rate, contender, seconds) for contender in field}, rounds
    )
    for name, per_second in rates.items():
        yield Figure(f"{size}: {name}", per_second, "req/s")
    ours = rates.pop(GdaService.name)
    for peer, theirs in rates.items():
        yield Figure(f"{size}: ratio to {peer}", ours / theirs, "x", at_least=case.floors.get(peer))


def _footprint(contender: Contender, row: Matrix, quick: bool) -> tuple[float, float]:
    """The median seconds to ready and idle megabytes, over fresh starts."""
    report.progress(f"Timing the start of {contender.name}")
    seconds, megabytes = [], []
    for _ in range(1 if quick else 5):
        with contender.start() as server:
            # After one answer, so that loading the model lazily saves nothing.
            contender.posteriors(server, row)
            time.sleep(1)
            seconds.append(server.seconds_to_ready)
            megabytes.append(server.memory())
    return statistics.median(seconds), statistics.median(megabytes)
