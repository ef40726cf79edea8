"""A flexible model: its plain Gaussians' evidence, plus that of `lda` on each part of a basis.

This is flexible discriminant analysis (Hastie, Tibshirani and Buja 1994). The posterior is the
softmax of log prior + offset + the sum over the parts of weight x log-likelihood.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gda_service.core.basis import Basis, Expander, PartName, triangle
from gda_service.core.encoding import Encoding
from gda_service.core.linalg import add_to_diagonals
from gda_service.core.scores import Scores
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Ints

# So that a block's waves stay in the CPU's cache.
_ROWS_AT_ONCE = 128


class LinearScores(NamedTuple):
    """Log-likelihoods under a shared covariance, less what is the same for every class."""

    slopes: Floats  # (K, features)
    heights: Floats  # (K,)

    @classmethod
    def of(cls, statistics: Statistics, shrinkage: float) -> LinearScores:
        """The features have one unit, so the covariance is shrunk towards a multiple of I."""
        covariance = statistics.scatter[0] * ((1 - shrinkage) / statistics.total)
        add_to_diagonals(covariance, shrinkage * mean_variance(statistics))
        centre = statistics.means.mean(axis=0)
        slopes = np.linalg.solve(covariance, (statistics.means - centre).T).T
        return cls(slopes, -np.vecdot(slopes, statistics.means + centre) / 2)


def mean_variance(statistics: Statistics) -> float:
    """Within the classes; but never 0, even if they are perfectly separated."""
    floor = statistics.total_squares.mean() / statistics.size / statistics.total
    return float(max(statistics.squares.sum(axis=0).mean() / statistics.total, floor, 1e-30))


class Blend:
    def __init__(
        self,
        basis: Basis,
        encoding: Encoding,
        gaussian_weight: float,
        slopes: Mapping[PartName, Floats],  # (K, features) each, with the part's weight
        heights: Floats,  # (K,), with the offsets
    ) -> None:
        self.basis, self.gaussian_weight = basis, gaussian_weight
        self.slopes, self.heights = slopes, heights
        self.expander = Expander(basis, encoding)

    @property
    def n_parameters(self) -> int:
        return sum(slopes.size for slopes in self.slopes.values())

    @property
    def nbytes(self) -> int:
        return 8 * self.n_parameters + sum(array.nbytes for array in self.basis.arrays.values())

    @property
    def operations_per_row(self) -> int:
        return self.basis.operations_per_row + 2 * self.n_parameters

    @property
    def operations_per_explanation(self) -> int:
        """Scoring a row that lacks a level takes about as many."""
        return 2 * self.operations_per_row * int(self.basis.backgrounds.shape[1])

    def evidence(self, values: Floats) -> Floats:
        """(K, N): what the parts add to the scores of rows (N, all features).

        For a row that lacks a level, that is its mean over the backgrounds.
        """
        evidence = np.empty((len(self.heights), len(values)))
        for start in range(0, len(values), _ROWS_AT_ONCE):
            linear = self.expander.linear(values[start : start + _ROWS_AT_ONCE])
            found = evidence[:, start : start + _ROWS_AT_ONCE] = self._evidence(linear)
            if len(lacking := np.flatnonzero(np.isnan(found[0]))):
                completed = self.expander.against_backgrounds(linear[:, lacking])
                evidence[:, start + lacking] = np.mean(
                    [self._evidence(x) for _, x in completed], axis=0
                )
        return evidence

    def _evidence(self, linear: Floats) -> Floats:
        parts = self.expander.parts(linear).items()
        return sum(
            (self.slopes[name] @ features for name, features in parts), self.heights[:, None]
        )

    def _waves_at(self, linear: Floats) -> tuple[Floats, Floats]:
        """Their angles and their values, (M, N) each."""
        angles = self.expander.angles(linear)
        return angles, triangle(angles.copy())

    def blended[S: Scores](self, gaussian: S, evidence: Floats, priors: Floats) -> S:
        log_priors = np.log(priors)[:, None]
        return gaussian.replaced(
            self.gaussian_weight * (gaussian.by_class - log_priors) + log_priors + evidence
        )

    def applied[S: Scores](self, gaussian: S, values: Floats, priors: Floats) -> S:
        """Only the plain Gaussians can integrate a number out, so they alone answer without one."""
        scores = self.blended(gaussian, self.evidence(values), priors)
        if (alone := self.expander.lacks_numbers(values)).any():
            return gaussian.replaced(np.where(alone, gaussian.by_class, scores.by_class))
        return scores

    def contributions(
        self, values: Floats, gaussian: Floats, chosen: Ints, against: Ints
    ) -> Floats:
        """Of each feature to the log-odds, (N, all features), given the Gaussians' own.

        They are averaged over the backgrounds, whose numbers are at the centre. A wave's change is
        shared among the inputs as they moved its angle, which is their integrated gradient.
        """
        expander, directions = self.expander, self.basis.directions
        leads = {
            name: np.ascontiguousarray((slopes[chosen] - slopes[against]).T)
            for name, slopes in self.slopes.items()
        }
        by_linear = np.zeros((len(expander.linear_features), len(values)))
        by_input = np.zeros((len(expander.input_features), len(values)))
        given = expander.linear(values)
        # Unless a level is lacking, the rows are the same against every background.
        fixed = None if np.isnan(given).any() or "waves" not in leads else self._waves_at(given)
        for background, linear in expander.against_backgrounds(given):
            if "ramps" in leads:
                by_linear += (linear - background) * leads["ramps"]
            if "waves" in leads:
                ends, starts = fixed or self._waves_at(linear), self._waves_at(background)
                moves, rates = ends[0] - starts[0], ends[1] - starts[1]
                moves += 1e-300  # A wave that has not moved has not risen either.
                rates /= moves
                rates *= leads["waves"]
                by_input += expander.inputs(linear - background) * (directions @ rates)
        shares, n_backgrounds = self.gaussian_weight * gaussian, self.basis.backgrounds.shape[1]
        np.add.at(shares.T, expander.linear_features, by_linear / n_backgrounds)
        np.add.at(shares.T, expander.input_features, by_input / n_backgrounds)
        return np.where(expander.lacks_numbers(values)[:, None], gaussian, shares)
