"""Fitting and scoring over HTTP, in every form, beside scikit-learn behind thin routes."""

import io
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson

from benchmarks.harness import BenchmarkError, in_process, load, machine, report, servers
from benchmarks.harness.connection import Connection
from benchmarks.harness.data import gaussian_classes, to_json
from benchmarks.harness.forms import Body, body_of
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server, gda_service
from benchmarks.peers.estimators import PEERS


class Case(NamedTuple):
    variant: str
    n_rows: int
    n_features: int
    n_classes: int
    form: str
    text_labels: bool = False

    def __str__(self) -> str:
        shape = f"{self.n_rows:,} x {self.n_features:,}, {self.n_classes:,} classes"
        return f"{self.variant}, {shape}, {self.form}"


SCORING = (
    Case("gnb", 1, 1, 2, "lists"),
    Case("lda", 1, 13, 3, "records", text_labels=True),
    Case("diagonal_lda", 1, 2000, 2, "lists"),
    Case("qda", 1, 90, 40, "npy"),
    Case("qda", 50, 7, 5, "lists", text_labels=True),
    Case("lda", 1000, 100, 20, "lists"),
    Case("qda", 3000, 24, 4, "records"),
    Case("shared_isotropic", 2000, 5, 1000, "lists"),
    Case("isotropic", 200_000, 3, 2, "lists", text_labels=True),
    Case("lda", 40_000, 50, 3, "lists"),
    Case("lda", 1_000_000, 2, 2, "npy"),
    Case("qda", 20_000, 64, 10, "npy"),
    Case("lda", 500, 2000, 3, "npy"),
    Case("gnb", 20, 9, 3, "csv", text_labels=True),
    Case("gnb", 50_000, 16, 6, "csv"),
    Case("qda", 100_000, 11, 3, "parquet"),
    Case("lda", 30_000, 40, 7, "arrow", text_labels=True),
    Case("qda", 10_000, 12, 5, "ndjson"),
    Case("lda", 3000, 10, 4, "xlsx"),
)
FITTING = (
    Case("qda", 150, 4, 3, "lists", text_labels=True),
    Case("gnb", 400, 1, 2, "lists"),
    Case("lda", 2000, 20, 5, "lists"),
    Case("gnb", 30_000, 12, 8, "records", text_labels=True),
    Case("qda", 60_000, 25, 6, "lists"),
    Case("diagonal_lda", 300, 2000, 4, "lists"),
    Case("isotropic", 50_000, 8, 1000, "lists", text_labels=True),
    Case("qda", 1_000_000, 4, 2, "npy"),
    Case("lda", 5000, 500, 10, "npy"),
    Case("qda", 80_000, 14, 5, "csv", text_labels=True),
    Case("lda", 200_000, 20, 12, "parquet"),
    Case("shared_isotropic", 100_000, 30, 3, "arrow", text_labels=True),
    Case("qda", 20_000, 9, 4, "ndjson"),
    Case("lda", 3000, 10, 4, "xlsx", text_labels=True),
)


def run(quick: bool) -> Iterator[Figure]:
    rounds = 1 if quick else 5
    with both_servers() as (ours, theirs):
        ratios = []
        for action, cases in (("Score", SCORING), ("Fit", FITTING)):
            for case in cases:
                report.progress(f"{action} {case}")
                ratio, name = ratio_of(ours, theirs, case, action == "Score", rounds)
                ratios.append(ratio)
                yield Figure(f"{action} {name}", ratio, "x")
        yield Figure("Geometric mean", statistics.geometric_mean(ratios), "x")
        with Connection(ours) as line:
            yield from _without_a_peer(line, rounds)
    yield from _two_workers(quick)


@contextmanager
def both_servers() -> Iterator[tuple[Server, Server]]:
    """Ours, and the peer."""
    with (
        machine.scratch() as folder,
        gda_service(folder / "gda.db") as ours,
        servers.peer("sklearn_app", folder) as theirs,
    ):
        yield ours, theirs


def ratio_of(
    ours: Server, theirs: Server, case: Case, scoring: bool, rounds: int
) -> tuple[float, str]:
    """Their time over ours, and the case's name with our time."""
    with Connection(ours) as our_line, Connection(theirs) as their_line:
        times = compare(our_line, their_line, case, scoring, rounds)
    return times["theirs"] / times["ours"], f"{case} ({times['ours'] * 1e3:,.3g} ms)"


def compare(
    ours: Connection, theirs: Connection, case: Case, scoring: bool, rounds: int
) -> dict[str, float]:
    """Seconds a request, for us and for the fastest of scikit-learn's solvers."""
    n_training = max(
        3 * case.n_features * (case.n_classes if case.variant == "qda" else 1), 20 * case.n_classes
    )
    data = gaussian_classes(n_training * scoring + case.n_rows, case.n_features, case.n_classes)
    training, unseen = data.split(n_training if scoring else case.n_rows)
    labels = np.char.mod("class %04d", training.labels) if case.text_labels else training.labels
    fit_form = ("lists" if case.text_labels else "npy") if scoring else case.form
    fit = body_of(fit_form, training.rows, labels)
    target = f"&target={fit.target}" if fit.target else ""
    our_path = f"/models/m?variant={case.variant}{target}"
    our_action = partial(ours.call, "PUT", our_path, fit.content, fit.media_type)
    their_fits = [
        partial(theirs.call, "PUT", f"/model?form={fit_form}&estimator={name}", fit.content)
        for name in PEERS[case.variant]
    ]
    if not scoring:
        return in_process.race({"ours": our_action, "theirs": _fastest(their_fits)}, rounds)

    our_action()
    query = body_of(case.form, unseen.rows)
    our_action = _posterior(ours, query)
    their_action = partial(theirs.call, "POST", f"/posterior?form={case.form}", query.content)
    min(their_fits, key=lambda their_fit: their_fit() and in_process.seconds(their_action))()
    if case.variant in ("qda", "lda", "gnb"):
        _check_alike(case, our_action(), their_action())
    return in_process.race({"ours": our_action, "theirs": their_action}, rounds)


def _posterior(line: Connection, query: Body, options: str = "") -> Callable[[], bytes]:
    accept = query.media_type if "npy" in query.media_type else "*/*"
    return partial(
        line.call, "POST", f"/models/m/posterior{options}", query.content, query.media_type, accept
    )


def _fastest(actions: list[partial[bytes]]) -> partial[bytes]:
    return min(actions, key=lambda action: action() and in_process.seconds(action))


def _check_alike(case: Case, *replies: bytes) -> None:
    """Loosely, since scikit-learn's solvers differ in their divisors, and GaussianNB smooths."""
    ours, theirs = (
        np.load(io.BytesIO(reply))
        if case.form == "npy"
        else np.array(orjson.loads(reply)["probabilities"])
        for reply in replies
    )
    if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > 0.02:
        raise BenchmarkError(f"the two servers disagree on {case}")


def _without_a_peer(line: Connection, rounds: int) -> Iterator[Figure]:
    """What scikit-learn does not do, as multiples of scoring the same rows."""
    report.progress("Timing records, gaps and the other routes")
    training, unseen = gaussian_classes(12_000, n_features=20, n_classes=6).split(7000)
    line.call("PUT", "/models/m", training.body(variant="qda"))
    rows, rng = unseen.rows, np.random.default_rng(0)
    plain = body_of("lists", rows)
    dead_sensor, scattered = rows.copy(), np.where(rng.random(rows.shape) < 0.1, np.nan, rows)
    dead_sensor[:, 3] = np.nan
    post = partial(partial, line.call, "POST")
    actions = {
        "lists": _posterior(line, plain),
        "records": _posterior(line, body_of("records", rows)),
        "one feature missing": _posterior(
            line, body_of("lists", dead_sensor), "?missing=marginalize"
        ),
        "a tenth of cells missing": _posterior(
            line, body_of("lists", scattered), "?missing=marginalize"
        ),
        "with typicality": _posterior(line, plain, "?include=typicality"),
        "explain": post("/models/m/explain", plain.content),
        "project": post("/models/m/project", plain.content),
        "evaluate": post("/models/m/evaluate", unseen.body()),
        "sample": post("/models/m/sample", to_json(n=len(rows))),
        "compare, 10 folds": post("/compare", unseen.body()),
        "compare, leave-one-out": post("/compare", unseen.body(folds="loo")),
    }
    times = in_process.race(actions, rounds)
    base = times.pop("lists")
    yield Figure("5,000 x 20, qda: posterior from lists", base * 1e3, "ms")
    for name, seconds in times.items():
        yield Figure(f"5,000 x 20, qda: {name}", seconds / base, "x that")


def _two_workers(quick: bool) -> Iterator[Figure]:
    """On both cores, which the load generator must then share."""
    training, unseen = gaussian_classes(3300, n_features=20, n_classes=6).split(3000)
    rates = {}
    for workers in ("1", "2"):
        with (
            machine.scratch() as folder,
            gda_service(folder / "gda.db", "--workers", workers, all_cores=True) as server,
        ):
            server.call("PUT", "/models/m", training.body(variant="qda"))
            measure = partial(
                load.wrk,
                server,
                "/models/m/posterior",
                to_json(rows=unseen.rows),
                connections=32,
                seconds=2,
            )
            measure()
            rates[workers] = statistics.median(
                measure().per_second for _ in range(1 if quick else 3)
            )
    yield Figure("Two workers over one, 300 rows a request", rates["2"] / rates["1"], "x")
