"""The mathematics alone, beside scikit-learn and beside this machine's limits."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import in_process, report
from benchmarks.harness.data import Dataset, Matrix, gaussian_classes
from benchmarks.harness.report import Figure
from benchmarks.peers.estimators import ESTIMATORS, PEERS
from gda_service.core.encoding import Encoding
from gda_service.core.fitting import fit
from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.scores import Scores
from gda_service.core.statistics import Statistics
from gda_service.core.variants import VARIANTS
from gda_service.prediction.outputs import collect
from gda_service.tables.labels import Labels

# Rows, features and classes.
SHAPES = ((500_000, 3, 2), (100_000, 24, 7), (20_000, 12, 200), (15_000, 300, 5))


def run(quick: bool) -> Iterator[Figure]:
    rounds = 1 if quick else 5
    with in_process.one_core():
        square, long = np.ones((1200, 1200)), np.ones(20_000_000)
        limits = in_process.race(
            {"product": lambda: square @ square, "read": lambda: long @ long}, rounds
        )
        flops, bandwidth = 2 * 1200**3 / limits["product"], long.nbytes / limits["read"]
        yield Figure("Matrix-product rate", flops / 1e9, "GFLOP/s")
        yield Figure("Memory read rate", bandwidth / 1e9, "GB/s")
        for shape in SHAPES:
            report.progress(f"Timing the kernels on {shape}")
            data = gaussian_classes(*shape)
            for variant in ("qda", "lda", "gnb"):
                name = f"{variant}, {shape[0]:,} x {shape[1]}, {shape[2]} classes"
                fitting, scoring, seconds = _race(variant, data, rounds)
                yield Figure(f"Fit {name}", fitting, "x")
                yield Figure(f"Score {name}", scoring, "x")
                share = 100 * _least_seconds(variant, shape, flops, bandwidth) / seconds
                yield Figure("  share of the machine's limit", share, "%")


def fitted(variant: str, data: Dataset) -> Model:
    """From raw labels, as scikit-learn starts from too."""
    labels, features = Labels.of_array(data.labels), tuple(map(str, range(data.rows.shape[1])))
    detail = VARIANTS[variant].level
    statistics = Statistics.of_rows(
        Encoding.of_numbers(features), labels.distinct, detail, data.rows, labels.codes
    )
    return fit(statistics, CovarianceSpec(VARIANTS[variant])).model


def posterior(model: Model, rows: Matrix) -> Matrix:
    return collect(model.score(rows), [Scores.probabilities], len(rows))[0]


def _race(variant: str, data: Dataset, rounds: int) -> tuple[float, float, float]:
    """Their fastest solver's time over ours, to fit and to score; and our scoring time."""
    estimators = {name: ESTIMATORS[name]() for name in PEERS[variant]}
    fits = {name: partial(each.fit, data.rows, data.labels) for name, each in estimators.items()}
    fitting = in_process.race(fits | {"ours": partial(fitted, variant, data)}, rounds)
    scores = {name: partial(each.predict_proba, data.rows) for name, each in estimators.items()}
    scoring = in_process.race(
        scores | {"ours": partial(posterior, fitted(variant, data), data.rows)}, rounds
    )
    our_fit, our_score = fitting.pop("ours"), scoring.pop("ours")
    return min(fitting.values()) / our_fit, min(scoring.values()) / our_score, our_score


def _least_seconds(
    variant: str, shape: tuple[int, int, int], flops: float, bandwidth: float
) -> float:
    """The longer of the products that cannot be avoided, and of touching each number once."""
    n_rows, n_features, n_classes = shape
    per_class = {"qda": n_features * (n_features + 1), "lda": 2 * n_features, "gnb": 4 * n_features}
    return n_rows * max(
        n_classes * per_class[variant] / flops, 8 * (n_features + n_classes) / bandwidth
    )
