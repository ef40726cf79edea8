"""How well one class's probability puts its rows above the others: ROC and precision-recall."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gda_service.core.types import Floats, Ints


@dataclass(frozen=True)
class Ranking:
    """The weight of rows at or above each threshold, from the highest threshold down."""

    thresholds: Floats  # distinct
    positives: Floats  # rows of the class
    negatives: Floats

    @classmethod
    def of(cls, probabilities: Floats, positive: Floats, negative: Floats) -> Self:
        """Each row, or group of rows, has a weight as a positive and as a negative."""
        order = np.argsort(-probabilities)
        ranked = probabilities[order]
        ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
        return cls(ranked[ends], positive[order].cumsum()[ends], negative[order].cumsum()[ends])

    def groups(self) -> tuple[Floats, Floats, Floats]:
        """The arguments of `of` that give this ranking."""
        return self.thresholds, _steps(self.positives), _steps(self.negatives)

    @property
    def has_both(self) -> bool:
        return bool(self.positives[-1] > 0 and self.negatives[-1] > 0)

    @property
    def recall(self) -> Floats:
        return np.asarray(self.positives / self.positives[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return np.asarray(self.negatives / self.negatives[-1])

    @property
    def precision(self) -> Floats:
        return self.positives / (self.positives + self.negatives)

    def auc(self) -> float:
        """The chance that a row of the class ranks above another row. A tie counts a half."""
        recall = self.recall
        return float(_steps(self.false_positive_rate) @ (recall - _steps(recall) / 2))

    def average_precision(self) -> float:
        return float(_steps(self.recall) @ self.precision)

    def thinned(self, n_points: int) -> Ranking:
        """Some of the thresholds, each with its exact counts."""
        kept = self._spread(n_points)
        return Ranking(self.thresholds[kept], self.positives[kept], self.negatives[kept])

    def pooled(self, n_points: int) -> Ranking:
        """With each run of neighbours at its mean, so that later rows fall fairly round it."""
        ends, (probabilities, positive, negative) = self._spread(n_points), self.groups()
        starts, weights = np.append(0, ends[:-1] + 1), np.maximum(positive + negative, 1e-300)
        means = np.add.reduceat(probabilities * weights, starts) / np.add.reduceat(weights, starts)
        means = np.clip(means, probabilities[ends], probabilities[starts])
        return Ranking(means, self.positives[ends], self.negatives[ends])

    def _spread(self, n_points: int) -> Ints:
        """At most that many positions, evenly spread over the class's rows and the others.

        A third crowd towards the top of the others, where a rare class's precision is decided.
        """
        if len(self.thresholds) <= n_points:
            return np.arange(len(self.thresholds))
        even = np.linspace(0, 1, n_points // 3)
        return np.unique(
            np.concatenate(
                [
                    self.positives.searchsorted(even * self.positives[-1]),
                    self.negatives.searchsorted(np.append(even, even**4) * self.negatives[-1]),
                    [len(self.thresholds) - 1],
                ]
            )
        )


def _steps(totals: Floats) -> Floats:
    steps = totals.copy()
    steps[1:] -= totals[:-1]
    return steps
