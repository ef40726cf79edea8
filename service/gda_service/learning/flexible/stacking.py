"""Weigh several models' held-out scores so that their sum has the least log-loss.

That is convex in the weights, so Newton's method finds them. None may be negative.
"""

import numpy as np

from gda_service.core.scores import Scores
from gda_service.core.types import Bools, Floats, Ints
from gda_service.learning.validation.folds import Averaging
from gda_service.learning.validation.held_out import GROSS_ERROR

_MOST_STEPS = 30
_NEGLIGIBLE_GAIN = 1e-6
# In rows' worth of log-loss for a weight of 1. With no errors, the weights would have no limit.
_PENALTY = 1
_LARGEST_WEIGHT = 10
_LEAST_GAIN = 2  # in log-likelihood: two standard errors


def stack(leads: Floats, priors: Floats, codes: Ints, averaging: Averaging) -> Floats:
    """A weight for each model. Any but the first gets 0 unless it gains more than noise would.

    `leads`, (models, K, N), are calibrated log-likelihoods, less that of the row's own class.
    """
    problem = _Problem(leads, priors, codes, averaging)
    weights, allowed = np.full(len(leads), 1 / len(leads)), np.ones(len(leads), dtype=bool)
    while True:
        weights, curvature = problem.solved(weights * allowed, allowed)
        # Wald's estimate of what the log-likelihood would lose without each.
        free = weights > 0
        gains = np.where(allowed, 0.0, np.inf)
        gains[free] = (
            weights[free] ** 2 / np.linalg.inv(curvature[np.ix_(free, free)]).diagonal() / 2
        )
        gains[0] = np.inf
        if gains.min() * averaging.effective_size >= _LEAST_GAIN:
            return weights
        allowed[gains.argmin()] = False
        if not allowed[1:].any():
            return np.eye(len(leads))[0]


class _Problem:
    def __init__(self, leads: Floats, priors: Floats, codes: Ints, averaging: Averaging) -> None:
        self._leads, self._log_priors, self._codes = leads, np.log(priors)[:, None], codes
        self._shares, self._penalty = averaging.shares, _PENALTY / averaging.effective_size

    def solved(self, weights: Floats, allowed: Bools) -> tuple[Floats, Floats]:
        """The best weights, from a start, and the Hessian near them."""
        loss, scores, shares = self._at(weights)
        for _ in range(_MOST_STEPS):
            weighted = self._leads * scores.probabilities().T
            expected = weighted.sum(axis=1)
            slopes = expected @ shares + self._penalty
            weighted *= shares
            flat = self._leads.reshape(len(weights), -1)
            curvature = weighted.reshape(flat.shape) @ flat.T - (expected * shares) @ expected.T
            curvature += np.diag(self._penalty + 1e-9 * np.abs(curvature.diagonal()))
            free, step = allowed & ((weights > 0) | (slopes < 0)), np.zeros(len(weights))
            step[free] = -np.linalg.solve(curvature[np.ix_(free, free)], slopes[free])
            while -slopes @ step > _NEGLIGIBLE_GAIN:
                found = self._at(tried := np.clip(weights + step, 0, _LARGEST_WEIGHT))
                if found[0] < loss:
                    weights, (loss, scores, shares) = tried, found
                    break
                step /= 3
            else:
                break
        return weights, curvature

    def _at(self, weights: Floats) -> tuple[float, Scores, Floats]:
        """The loss, in which a gross error counts only by its logarithm, and each row's share."""
        scores = Scores(np.tensordot(weights, self._leads, 1) + self._log_priors)
        losses = -scores.log_probability_of(self._codes)
        excess = np.maximum(losses / GROSS_ERROR, 1)
        losses = np.minimum(losses, GROSS_ERROR) + GROSS_ERROR * np.log(excess)
        return (
            float(losses @ self._shares + self._penalty * weights.sum()),
            scores,
            self._shares / excess,
        )
