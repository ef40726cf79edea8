"""A model's scores of rows that it had not seen, and the calibration that suits them best.

The log-loss of those rows is convex in the scale and in the offsets, so Newton's method finds each.
"""

import math
from functools import cached_property

import numpy as np

from gda_service.core.calibration import Calibration
from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints
from gda_service.learning.validation.folds import Averaging
from gda_service.schemas.calibration import LARGEST_SCALE, SMALLEST_SCALE

FEWEST_ROWS_TO_CALIBRATE = 20
# Past this, the squares of scores would overflow.
LARGEST_SCORE = 1e150
_MOST_STEPS = 40
_LONGEST_STEP = 1.5  # in the scale's logarithm
_NEGLIGIBLE_GAIN = 1e-5  # in log-loss
_CERTAIN = 10  # log-odds
_OFFSET_ROUNDS = 8
_OFFSET_DEVIATION = 0.5  # of the normal prior that holds each offset near 0
_CLOSE_CALL = 5  # The sixth narrowest margin stands for a close call; the narrowest is too noisy.
# Past these log-odds an error counts only by their logarithm, so that a few rows from a heavy tail,
# or one mistyped value, cannot flatten every probability.
GROSS_ERROR = 14


class HeldOut:
    def __init__(self, scores: Floats, priors: Floats, codes: Ints, averaging: Averaging) -> None:
        """`scores`, (K, N), are under `LARGEST_SCORE`, and include the logarithms of `priors`."""
        self.codes, self.averaging = codes, averaging
        self._log_priors, self._own = np.log(priors)[:, None], (codes, np.arange(len(codes)))
        self.joint: Floats = scores[self._own]
        # Each class's log-likelihood, less that of the row's own.
        self.leads: Floats = scores - self._log_priors
        self.leads -= self.leads[self._own]

    @cached_property
    def can_calibrate(self) -> bool:
        has_rows = max(len(self.codes), self.averaging.effective_size) >= FEWEST_ROWS_TO_CALIBRATE
        return has_rows and bool(np.ptp(self.codes)) and bool(self.leads.any())

    def scores(self, calibration: Calibration | None, rows: Ints | slice = slice(None)) -> Scores:
        leads = self.leads[:, rows]
        if calibration is None:
            return Scores(leads + self._log_priors)
        return Scores(calibration.applied(leads, self._log_priors))

    def temperature(self) -> Calibration:
        """The best scale, with no offsets."""
        # From below, rows of a distant class would make a plateau on which the search would stop.
        scale = _bounded(_CERTAIN / max(self._close_call, _CERTAIN))
        start = Calibration(scale, np.zeros(len(self.leads)))
        if not self._makes_no_error:
            return self._with_best_scale(start)
        # Only errors can show that a model is too confident.
        scale = self._with_best_scale(start).scale if self._close_call < _CERTAIN else 1.0
        return start._replace(scale=max(scale, 1.0))

    def calibration(self) -> Calibration:
        """The best scale, and offsets too if they gain more than fitting them to noise would."""
        plain = calibration = self.temperature()
        if self._makes_no_error:
            return plain
        shares, size = self._shares_at(plain.scale), self.averaging.effective_size
        observed = np.bincount(self.codes, shares, len(self.leads))
        penalty = 1 / (_OFFSET_DEVIATION**2 * size)
        for _ in range(_OFFSET_ROUNDS):
            chances = self.scores(calibration).probabilities().T
            slopes = chances @ shares - observed + penalty * calibration.offsets
            curvatures = (chances * (1 - chances)) @ shares
            # Twice the Hessian's diagonal bounds it, so all the offsets can move at once.
            steps = np.clip(slopes / (2 * curvatures + penalty), -1, 1) * (observed > 0)
            moved = calibration._replace(offsets=calibration.offsets - steps)
            calibration = self._with_best_scale(moved)
        # Akaike's criterion, with the penalised offsets' effective number.
        n_fitted = float((curvatures / (curvatures + penalty)).sum())
        before, after = (
            self.scores(c).log_probability_of(self.codes) for c in (plain, calibration)
        )
        return calibration if (after - before) @ shares * size > n_fitted else plain

    @property
    def _makes_no_error(self) -> bool:
        return bool(self._margins.min() > 0)

    @cached_property
    def _margins(self) -> Floats:
        """Each row's own log-likelihood, less the best of the others."""
        others = self.leads.copy()
        others[self._own] = -np.inf
        return np.asarray(-others.max(axis=0))

    @cached_property
    def _close_call(self) -> float:
        return _kth_smallest(np.abs(self._margins), _CLOSE_CALL)

    def _shares_at(self, scale: float) -> Floats:
        return self.averaging.shares / np.maximum(self._margins * (-scale / GROSS_ERROR), 1)

    def _with_best_scale(self, calibration: Calibration) -> Calibration:
        leads, low, high = self.leads, 0.0, math.inf
        # As if one more close call had gone wrong: with no errors, the scale would have no limit.
        penalty = min(self._close_call, _CERTAIN) / self.averaging.effective_size
        for _ in range(_MOST_STEPS):
            scale, shares = calibration.scale, self._shares_at(calibration.scale)
            weighted = self.scores(calibration).probabilities().T
            weighted *= leads
            expected = weighted.sum(axis=0)
            slope = float(expected @ shares) + penalty
            curvature = float((np.einsum("kn,kn->n", weighted, leads) - expected**2) @ shares)
            low, high = (low, scale) if slope > 0 else (scale, high)
            step = -slope / max(scale * curvature, abs(slope) / _LONGEST_STEP, 1e-300)
            better = scale * math.exp(step)
            better = better if low <= better <= high else math.sqrt(low * high)
            calibration = calibration._replace(scale=_bounded(better))
            if abs(slope * (calibration.scale - scale)) < _NEGLIGIBLE_GAIN:
                break
        return calibration


def _kth_smallest(values: Floats, k: int) -> float:
    k = min(k, len(values) - 1)
    return float(np.partition(values, k)[k])


def _bounded(scale: float) -> float:
    return min(max(scale, SMALLEST_SCALE), LARGEST_SCALE)
