"""Add up how well scores agree with the true classes."""

import numpy as np

from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints


class Tally:
    """Rows count by their weights."""

    def __init__(self, n_classes: int) -> None:
        self.confusion = np.zeros((n_classes, n_classes))  # [true, predicted]
        self.unwinnable = 0.0  # rows whose class the model did not have
        self._loss = 0.0

    def add(self, truth: Ints, predicted: Ints, log_truth: Floats, weights: Floats | None) -> None:
        """`log_truth` is the log-probability of each row's true class, -inf if it had none."""
        weights = np.ones(len(truth)) if weights is None else weights
        np.add.at(self.confusion.reshape(-1), truth * len(self.confusion) + predicted, weights)
        if (absent := np.isinf(log_truth)).any():
            self.unwinnable += float(weights[absent].sum())
            log_truth = np.where(absent, 0, log_truth)
        self._loss -= float(weights @ log_truth)

    def add_scores(self, truth: Ints, scores: Scores, weights: Floats | None) -> None:
        self.add(truth, scores.best(), scores.log_probability_of(truth), weights)

    @property
    def total(self) -> float:
        return float(self.confusion.sum())

    @property
    def errors(self) -> float:
        return float((self.confusion.sum(axis=1) - self.confusion.diagonal()).sum())

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace()) / self.total

    @property
    def log_loss(self) -> float:
        """The mean of -log P(true class), over the rows that had a chance."""
        winnable = self.total - self.unwinnable
        return self._loss / winnable if winnable > 0 else 0.0
