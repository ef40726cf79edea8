"""`auto` beside scikit-learn's grid search, and the cost of leave-one-out."""

import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import in_process, machine, report
from benchmarks.harness.data import Dataset, Matrix, gaussian_classes, to_json
from benchmarks.harness.real_data import real_sets
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server, gda_service
from gda_service.core.encoding import Encoding
from gda_service.core.fitting import Fit, fit
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.variants import VARIANTS
from gda_service.learning.validation.folds import Sample
from gda_service.learning.validation.leave_one_out import leave_one_out

SHRINKAGES = [None, 0.01, 0.1, 0.3, 0.6, 0.9, "auto"]


def run(quick: bool) -> Iterator[Figure]:
    with (
        machine.scratch() as folder,
        gda_service(folder / "gda.db") as server,
        in_process.one_core(),
    ):
        yield from _against_a_grid_search(server, n_splits=2 if quick else 10)
    with in_process.one_core():
        yield from _leave_one_out(rounds=1 if quick else 5)


def _against_a_grid_search(server: Server, n_splits: int) -> Iterator[Figure]:
    results = []
    for name, data in real_sets():
        report.progress(f"Choosing a model for {name}")
        results.append(trial(server, data, n_splits))
        (accuracy, their_accuracy), (loss, their_loss), (seconds, their_seconds) = results[-1].T
        yield Figure(
            f"{name}: accuracy (the grid search has {their_accuracy:.1%})", 100 * accuracy, "%"
        )
        yield Figure(f"{name}: log-loss (the grid search has {their_loss:.3f})", loss, "")
        yield Figure(f"{name}: share of the grid search's time", seconds / their_seconds, "x")
    ours, theirs = np.mean(results, axis=0)
    yield Figure("Mean accuracy: auto", 100 * ours[0], "%")
    yield Figure("Mean log-loss: auto", ours[1], "")
    yield Figure("Share of the grid search's time", ours[2] / theirs[2], "x")


def trial(server: Server, data: Dataset, n_splits: int) -> Matrix:
    """Mean accuracy, log-loss and seconds on held-out halves: ours, over HTTP, then theirs."""
    results = []
    splits = StratifiedShuffleSplit(n_splits, test_size=0.5, random_state=0)
    for train, test in splits.split(data.rows, data.labels):
        training = Dataset(data.rows[train], data.labels[train])
        body = training.body(variant="auto")
        seconds = server.call("PUT", "/models/auto", body).elapsed.total_seconds()
        reply = server.call("POST", "/models/auto/posterior", to_json(rows=data.rows[test]))
        ours = (*_measures(np.array(reply.json()["probabilities"]), data.labels[test]), seconds)
        started = time.perf_counter()
        search = _grid_search(training)
        seconds = time.perf_counter() - started
        theirs = (*_measures(search.predict_proba(data.rows[test]), data.labels[test]), seconds)
        results.append((ours, theirs))
    return np.mean(results, axis=0)


def _grid_search(training: Dataset) -> GridSearchCV:
    grid = [
        {"model": [LinearDiscriminantAnalysis(solver="lsqr")], "model__shrinkage": SHRINKAGES},
        {"model": [QuadraticDiscriminantAnalysis(solver="eigen")], "model__shrinkage": SHRINKAGES},
        {"model": [GaussianNB()]},
    ]
    pipeline = Pipeline([("scale", StandardScaler()), ("model", GaussianNB())])
    # Candidates that scikit-learn cannot fit are left out, with a warning each.
    with warnings.catch_warnings(action="ignore"):
        return GridSearchCV(pipeline, grid).fit(training.rows, training.labels)


def _measures(probabilities: Matrix, labels: np.ndarray) -> tuple[float, float]:
    """Both sides' probabilities are clipped alike, as scikit-learn's own log-loss does."""
    truth = np.maximum(probabilities[np.arange(len(labels)), labels], np.finfo(float).eps)
    return float(np.mean(probabilities.argmax(axis=1) == labels)), float(-np.log(truth).mean())


def _leave_one_out(rounds: int) -> Iterator[Figure]:
    report.progress("Timing leave-one-out")
    data = gaussian_classes(100_000, n_features=32, n_classes=10)
    sample = Sample(
        Encoding.of_numbers(tuple(map(str, range(32)))), tuple(range(10)), data.rows, data.labels
    )

    def score(fitted: Fit) -> None:
        for _, scores in fitted.model.score(data.rows):
            scores.best()
            scores.probabilities()

    def leave_out(spec: CovarianceSpec) -> None:
        """From the rows, so with the one fit that it needs."""
        statistics = sample.statistics(spec.variant.level)
        for _, scores in leave_one_out(fit(statistics, spec), statistics, spec, sample):
            scores.best()
            scores.probabilities()

    for name, variant in VARIANTS.items():
        statistics, spec = sample.statistics(variant.level), CovarianceSpec(variant)
        fitted = fit(statistics, spec)
        actions = {
            "score": partial(score, fitted),
            "loo": partial(leave_out, spec),
        }
        times = in_process.race(actions, rounds)
        passes = times["loo"] / times["score"]
        yield Figure(f"Leave-one-out on 100,000 x 32: {name}", passes, "passes")
