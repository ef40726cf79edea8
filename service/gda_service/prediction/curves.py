"""The points of one class's ROC, precision-recall and reliability plots."""

from typing import Any

import numpy as np

from gda_service.prediction.ranking import Ranking

_MOST_POINTS = 200
_BIN_EDGES = np.arange(10) / 10
CELLS_PER_CLASS = 6 * _MOST_POINTS + 4 * len(_BIN_EDGES)


def curves_of(ranking: Ranking) -> dict[str, Any]:
    """The ranking must have rows of the class, and others."""
    shown = ranking.thinned(_MOST_POINTS)
    return {
        "roc": {
            "thresholds": shown.thresholds,
            "false_positive_rate": shown.false_positive_rate,
            "true_positive_rate": shown.recall,
        },
        "precision_recall": {
            "thresholds": shown.thresholds,
            "precision": shown.precision,
            "recall": shown.recall,
        },
        "reliability": _reliability(ranking),
    }


def _reliability(ranking: Ranking) -> dict[str, Any]:
    probabilities, positive, negative = ranking.groups()
    bins, weights = _BIN_EDGES.searchsorted(probabilities, "right") - 1, positive + negative
    n_rows, expected, observed = (
        np.bincount(bins, each, len(_BIN_EDGES))
        for each in (weights, weights * probabilities, positive)
    )
    used = n_rows > 0
    return {
        "thresholds": _BIN_EDGES[used],
        "mean_probability": expected[used] / n_rows[used],
        "observed_share": observed[used] / n_rows[used],
        "n_rows": n_rows[used],
    }
