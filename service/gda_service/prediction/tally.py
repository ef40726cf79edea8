"""Add up how well scores agree with the true classes, in bounded memory."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints
from gda_service.prediction.ranking import Ranking

# Up to this many probabilities are ranked exactly. Past that, neighbours are pooled.
MOST_EXACT_CELLS = 2_000_000
_FEWEST_POINTS = 600  # of a class's pooled ranking
# Sorting and adding up one probability, in floating-point operations.
OPERATIONS_PER_CELL = 1500


class RowResults(NamedTuple):
    """What every measure of N scored rows is made from."""

    probabilities: Floats  # (K, N)
    log_truth: Floats  # (N,): of each row's true class; -inf if the model did not have it
    squared_errors: Floats  # (N,): summed over the classes

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, scores: Scores, truth: Ints) -> Self:
        probabilities = scores.probabilities().T
        errors = probabilities.copy()
        errors[truth, np.arange(len(truth))] -= 1
        squares = np.einsum("kn,kn->n", errors, errors)
        return cls(probabilities, scores.log_probability_of(truth), squares)


class Tally:
    """Rows count by their weights."""

    def __init__(self, n_classes: int) -> None:
        self.confusion = np.zeros((n_classes, n_classes))  # [true, predicted]
        self.unwinnable = 0.0  # rows whose class the model did not have
        self._loss = self._squared_error = 0.0
        self._pooled: list[Ranking] = []
        self._held: list[tuple[Ints, Floats, Floats]] = []  # classes, weights, probabilities (K, N)
        self._n_held = 0

    @staticmethod
    def working_bytes(n_classes: int, n_cells: float) -> float:
        """For that many probabilities. With few classes, sorting one's takes most of it."""
        held = min(n_cells, max(MOST_EXACT_CELLS, 2 * _FEWEST_POINTS * n_classes))
        return 8 * (n_classes**2 + held * (4 + 12 / n_classes))

    def add(
        self, truth: Ints, predicted: Ints, results: RowResults, weights: Floats | None
    ) -> None:
        weights = np.ones(len(truth)) if weights is None else weights
        np.add.at(self.confusion.reshape(-1), truth * len(self.confusion) + predicted, weights)
        probabilities, log_truth, squared_errors = results
        if (absent := np.isinf(log_truth)).any():
            self.unwinnable += float(weights[absent].sum())
            log_truth = np.where(absent, 0, log_truth)
        self._loss -= float(weights @ log_truth)
        self._squared_error += float(weights @ squared_errors)
        self._held.append((truth, weights, probabilities))
        self._n_held += len(truth)
        if self._n_held > (room := max(MOST_EXACT_CELLS // len(self.confusion), _FEWEST_POINTS)):
            n_points = max(room // 16, _FEWEST_POINTS)
            self._pooled = [ranking.pooled(n_points) for ranking in self.rankings()]
            self._held, self._n_held = [], 0

    def rankings(self) -> Iterator[Ranking]:
        """Of each class against the rest."""
        if not self._held:
            yield from self._pooled
            return
        truth, weights, probabilities = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._held, strict=True)
        )
        for k, of_class in enumerate(probabilities):
            positive = weights * (truth == k)
            groups = [of_class, positive, weights - positive]
            if self._pooled:
                groups = list(map(np.append, groups, self._pooled[k].groups(), strict=True))
            yield Ranking.of(*groups)

    @property
    def support(self) -> Floats:
        """The rows of each class."""
        return np.asarray(self.confusion.sum(axis=1))

    @property
    def total(self) -> float:
        return float(self.confusion.sum())

    @property
    def errors(self) -> float:
        return float((self.support - self.confusion.diagonal()).sum())

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace()) / self.total

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        present = self.support > 0
        return float((self.confusion.diagonal()[present] / self.support[present]).mean())

    @property
    def log_loss(self) -> float:
        """The mean of -log P(true class), over the rows that had a chance."""
        winnable = self.total - self.unwinnable
        return self._loss / winnable if winnable > 0 else 0.0

    @property
    def brier(self) -> float:
        return self._squared_error / self.total
