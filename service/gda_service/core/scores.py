"""Everything that follows from the distances of a block of rows, worked out in log space."""

import copy
import math
from typing import Self

import numpy as np

from gda_service.core.calibration import Calibration
from gda_service.core.types import Floats, Ints

LOG_TWO_PI = math.log(2 * math.pi)
_FEW_ROWS = 256


class Scores:
    """z = log prior - log|C| / 2 - distance / 2, for K classes and N rows.

    Matrices are returned as (N, K).
    """

    __slots__ = ("_relative", "_top")

    def __init__(self, relative: Floats) -> None:
        """`relative`, (K, N), may differ from z by any amount that is the same for all classes."""
        self._relative = relative
        self._top: Floats = np.maximum.reduce(relative)

    @property
    def by_class(self) -> Floats:
        """(K, N), as they were given."""
        return self._relative

    def replaced(self, relative: Floats) -> Self:
        """Other scores of the same rows. Any distances and densities stay as they are."""
        scores = copy.copy(self)
        Scores.__init__(scores, relative)
        return scores

    def best(self) -> Ints:
        """The most probable class of each row."""
        return last_maximum(self._relative, self._top)

    def best_except(self, excluded: int | Ints) -> Ints:
        """The most probable of the other classes."""
        others = self._relative.copy()
        others[excluded, np.arange(others.shape[1])] = -np.inf
        return last_maximum(others, np.maximum.reduce(others))

    def probabilities(self) -> Floats:
        if len(self._relative) == 2:
            return _logistic(self._relative)
        weights = self._relative - self._top
        np.exp(weights, out=weights)
        # NumPy would sum a lone column pairwise, and so round it unlike the same row among others.
        weights /= np.add.reduce(weights) if len(self._top) > 1 else weights.cumsum()[-1]
        return weights.T

    def log_probabilities(self) -> Floats:
        return (self._relative - self._top - self._log_total()).T

    def log_probability_of(self, classes: Ints) -> Floats:
        """Of one class for each row."""
        shifted = self._relative - self._top
        chosen = shifted[classes, np.arange(len(classes))]
        np.exp(shifted, out=shifted)
        totals: Floats = np.add.reduce(shifted)
        return np.asarray(chosen - np.log(totals))

    def score_of(self, classes: Ints) -> Floats:
        """Of one class for each row, as it was given: z itself only if nothing was left out."""
        return np.asarray(self._relative[classes, np.arange(len(classes))])

    def log_odds(self, of: int | Ints = 1, against: int | Ints = 0) -> Floats:
        rows = np.arange(len(self._top))
        return np.asarray(self._relative[of, rows] - self._relative[against, rows])

    def _log_total(self) -> Floats:
        # Summing all but the largest term keeps log-probabilities near zero to full precision.
        weights = np.exp(self._relative - self._top)
        weights[self.best(), np.arange(weights.shape[1])] = 0
        return np.asarray(np.log1p(np.add.reduce(weights)))


class AbsoluteScores(Scores):
    """With the whole distances, from which densities follow too. Those are never calibrated."""

    # Set by a mixed model: how unusual each row's levels are in each class, and how many it has.
    deviances: Floats | float = 0.0
    n_outcomes: Floats | float = 0.0

    def __init__(
        self,
        distances: Floats,  # (K, N)
        common: Floats | None,  # (N,): a term left out of every class's distance
        constants: Floats,  # (K, 1 or N): log prior - log|C| / 2
        log_priors: Floats,  # (K, 1)
        n_observed: int | Ints,  # features that were measured in each row
        calibration: Calibration | None = None,
    ) -> None:
        relative = self._gaussian = constants - distances / 2
        if calibration:
            relative = calibration.applied(relative - log_priors, log_priors)
        super().__init__(relative)
        self._scale = calibration.scale if calibration else 1.0
        self._distances = distances
        self._common: Floats | float = 0.0 if common is None else common
        self._log_priors = log_priors
        self.n_observed = n_observed

    def scores(self) -> Floats:
        """Their softmax is the probabilities."""
        return (self._relative - self._scale * self._common / 2).T

    def score_of(self, classes: Ints) -> Floats:
        """z itself, with no calibration."""
        return np.asarray(self._gaussian[classes, np.arange(len(classes))] - self._common / 2)

    def log_likelihoods(self) -> Floats:
        joint = self._gaussian - self._common / 2
        return np.asarray(joint - self._log_priors - self.n_observed * (LOG_TWO_PI / 2)).T

    def log_density(self) -> Floats:
        gaussian = self if self._gaussian is self._relative else Scores(self._gaussian)
        top = gaussian._top - self._common / 2
        return np.asarray(top + gaussian._log_total() - self.n_observed * (LOG_TWO_PI / 2))

    def distances(self) -> Floats:
        """Squared Mahalanobis distances."""
        return np.maximum(self._distances + self._common, 0).T

    def mahalanobis(self) -> Floats:
        return np.sqrt(self.distances())


@np.errstate(over="ignore", divide="ignore")
def _logistic(scores: Floats) -> Floats:
    """Two classes need one exponential a row, and those take most of the time."""
    against = np.empty_like(scores)
    odds: Floats = against[1]
    np.subtract(scores[0], scores[1], out=odds)
    np.exp(odds, out=odds)
    # `divide` uses the processor's widest instructions, and `reciprocal` does not.
    np.divide(1, odds, out=against[0])
    against += 1
    return np.divide(1, against, out=against).T


def last_maximum(values: Floats, top: Floats) -> Ints:
    """Where each column of (K, N) reaches its maximum `top`; a tie goes to the later class."""
    if len(top) < _FEW_ROWS:
        from_the_end: Ints = values[::-1].argmax(axis=0)
        return len(values) - 1 - from_the_end
    # `argmax` would go through the columns one at a time.
    positions = np.arange(len(values), dtype=np.min_scalar_type(len(values)))[:, None]
    best: Ints = np.maximum.reduce((values == top) * positions).astype(np.intp)
    return best
