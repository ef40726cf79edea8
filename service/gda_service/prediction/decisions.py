"""Rules that turn scores into classes when mistakes are not all alike."""

from collections.abc import Mapping

import numpy as np

from gda_service.core.scores import Scores, last_maximum
from gda_service.core.types import Ints


class LeastCost:
    """`costs[true][predicted]`, by class position. Other mistakes cost 1, and right answers 0."""

    def __init__(self, costs: Mapping[int, Mapping[int, float]], n_classes: int) -> None:
        # Only the predictions that are named need a column: any other costs 1 - P(that class).
        self._named = sorted({predicted for row in costs.values() for predicted in row})
        column = {predicted: at for at, predicted in enumerate(self._named)}
        self._costs = np.ones((len(self._named), n_classes))
        self._costs[range(len(self._named)), self._named] = 0
        for true, row in costs.items():
            for predicted, cost in row.items():
                self._costs[column[predicted], true] = cost

    def __call__(self, scores: Scores) -> Ints:
        probabilities = scores.probabilities().T
        gains = probabilities - 1
        gains[self._named] = -(self._costs @ probabilities)
        return last_maximum(gains, gains.max(axis=0))


class Threshold:
    """One class when it is at least this probable, and otherwise the best of the others."""

    def __init__(self, position: int, least: float) -> None:
        self._position, self._least = position, least

    def __call__(self, scores: Scores) -> Ints:
        probable = scores.probabilities()[:, self._position] >= self._least
        return np.where(probable, self._position, scores.best_except(self._position))
