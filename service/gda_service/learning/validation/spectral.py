"""Leave-one-out scores of full covariances, for many shrinkages from one eigendecomposition.

In units of the pooled deviations, shrinking by s turns each eigenvalue l into (1 - s) l + s, and
leaving a row out is a change of rank one. Two small effects of the row are not followed exactly:
its share of those units, and how a blend's two divisors change. That is ample for choosing.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gda_service.budget import Budget
from gda_service.core.indicators import gaussian_features, smoothed
from gda_service.core.linalg import add_to_diagonals
from gda_service.core.redundancy import constant_columns
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.structures import SMALLEST_VARIANCE
from gda_service.core.types import Bools, Floats, Ints
from gda_service.core.variants import QDA, Variant
from gda_service.learning.validation.folds import Sample

_SMALLEST_EIGENVALUE = 1e-8
_SMALLEST_REMAINDER = 1e-9


def varying_features(statistics: Statistics, variant: Variant) -> Ints:
    used = gaussian_features(statistics, variant)
    return used[~constant_columns(statistics)[used]]


# From a shrinkage to distance plus log-determinant, (K, N); or to None if that is singular.
type Scorer = Callable[[float], Floats | None]


class SpectralSearch:
    """`sample` holds rows of `statistics` whose classes have more than one to spare."""

    def __init__(
        self,
        statistics: Statistics,
        spec: CovarianceSpec,
        sample: Sample,
        budget: Budget,
        target: float | None = None,
    ) -> None:
        """`target` is one variance to shrink towards, in place of each feature's own."""
        self._budget, used = budget, np.arange(len(statistics.features))
        if target is None:
            used = varying_features(statistics, QDA)
        statistics = smoothed(statistics).with_features(used)
        counts, self._codes = statistics.counts, sample.codes
        self._n_features = len(used)
        self._divisors = spec.divisors(statistics)
        self._divisor = spec.pooled_divisor(statistics)
        self._units = statistics.unit_weights
        # How much the pooled covariance grows when its divisor loses a row.
        self._growth = 1 / (1 - 1 / float((self._divisors / self._units).sum()))
        variances = statistics.squares.sum(axis=0) / self._divisor
        variances = variances if target is None else np.full_like(variances, target)
        separators = variances <= SMALLEST_VARIANCE
        # A column that is constant within classes gets the tiny variance that a repair gives it.
        sharp = statistics.total_squares / statistics.total / statistics.size
        units = np.sqrt(np.where(separators, sharp, variances))
        self._log_units = 2 * float(np.log(units).sum())
        origin = statistics.means.mean(axis=0)
        self._means = (statistics.means - origin) / units
        rows = (
            sample.values
            if len(used) == sample.values.shape[1]
            else sample.values.take(used, axis=1)
        )
        self._residuals = rows - statistics.means[sample.codes]
        self._residuals /= units
        self._floor = separators.astype(float)
        removed = sample.held_out_weights()
        self._stretch = counts[sample.codes] / (counts[sample.codes] - removed)
        self._lost = removed * self._stretch
        scatter = None
        if 2 * (len(rows) + len(counts)) < len(used) and not separators.any():
            scatter = self._without_empty_directions(statistics, units)
        self._scatter = statistics.scatter / np.outer(units, units) if scatter is None else scatter

    def _without_empty_directions(self, statistics: Statistics, units: Floats) -> Floats | None:
        """With few rows, all lie in a small subspace; outside it every class is alike.

        Moves the rows and means into it, and returns the scatter there. None if they are a sample.
        """
        basis = np.linalg.qr(np.concatenate([self._residuals, self._means]).T).Q
        scatter: Floats = (basis.T / units) @ statistics.scatter @ (basis / units[:, None])
        if not np.isclose(
            scatter.trace(0, 1, 2).sum(), (statistics.squares / units**2).sum(), rtol=1e-9
        ):
            return None
        self._residuals, self._means = self._residuals @ basis, self._means @ basis
        self._floor = np.zeros(basis.shape[1])
        return scatter

    def scorer(self, spec: CovarianceSpec, shrinkages: Sequence[float]) -> Scorer:
        return (
            self.shared()
            if spec.variant.shared
            else self.per_class(spec.pooling, np.array(shrinkages))
        )

    def shared(self) -> Scorer:
        """One covariance for all classes."""
        eigenvalues, axes = self._spectrum(self._scatter.sum(axis=0) / self._divisor)
        means, residuals = self._means @ axes, self._residuals @ axes
        squares, own = residuals**2, (self._codes, np.arange(len(residuals)))
        present, position = np.unique(self._codes, return_inverse=True)

        def deviances(shrinkage: float) -> Floats | None:
            if not _regular(eigenvalues, np.array(shrinkage)):
                return None
            kept = (1 - shrinkage) * self._growth
            inverse = 1 / (kept * eigenvalues + shrinkage)
            weighted, nearest = means * inverse, squares @ inverse
            # With x = m + r for its own class's m: r' inv(C) (m - m_k), and the same for m - m_k.
            gaps = weighted @ residuals.T
            gaps = gaps[own] - gaps
            lengths = np.vecdot(weighted, means)
            between = lengths[:, None] + lengths[present] - 2 * weighted @ means[present].T
            pull = kept * self._lost / self._divisor
            remainders = np.maximum(1 - pull * nearest, _SMALLEST_REMAINDER)
            distances = nearest + 2 * gaps + between.take(position, axis=1)
            distances[own] = nearest
            distances += (nearest + gaps) ** 2 * (pull / remainders)
            distances[own] *= self._stretch**2
            distances += np.log(remainders) - np.log(inverse).sum()
            return self._in_own_units(distances, shrinkage)

        return deviances

    def per_class(self, pooling: float, shrinkages: Floats) -> Scorer:
        """Each class's covariance blended with the pooled one, for those shrinkages."""
        pooled_share = pooling / self._divisor
        pooled = pooled_share * self._scatter.sum(axis=0)
        pooled_growth = pooling * self._growth
        deviances = np.empty((len(self._means), len(shrinkages), len(self._residuals)))
        rows = self._residuals + self._means[self._codes]
        regular = np.ones(len(shrinkages), dtype=bool)
        for k, divisor in enumerate(self._divisors.tolist()):
            own_share = (1 - pooling) / divisor if divisor else 0
            eigenvalues, axes = self._spectrum(own_share * self._scatter[k] + pooled)
            regular &= _regular(eigenvalues, shrinkages)
            spectrum = eigenvalues, shrinkages
            deviations = (rows - self._means[k]) @ axes
            residuals = self._residuals @ axes if pooling else None
            growth = 1 - pooling + pooled_growth
            deviances[k] = _deviances(
                *spectrum, growth, deviations, residuals, pooled_share * self._lost
            )
            if len(own := np.flatnonzero(self._codes == k)):
                growth = (1 - pooling) * divisor / (divisor - self._units[k]) + pooled_growth
                residuals, pull = deviations[own], (own_share + pooled_share) * self._lost[own]
                stretched = residuals * self._stretch[own, None]
                deviances[k][:, own] = _deviances(*spectrum, growth, stretched, residuals, pull)
        found = {
            float(shrinkages[at]): self._in_own_units(deviances[:, at], shrinkages[at])
            for at in np.flatnonzero(regular & ((shrinkages > 0) | (self._n_empty == 0)))
        }
        return found.get

    @property
    def _n_empty(self) -> int:
        return self._n_features - int(self._means.shape[1])

    def _in_own_units(self, deviances: Floats, shrinkage: float) -> Floats:
        """In place, and with the directions that were dropped as empty."""
        deviances += self._log_units + (self._n_empty and self._n_empty * math.log(shrinkage))
        return deviances

    def _spectrum(self, covariance: Floats) -> tuple[Floats, Floats]:
        self._budget.checkpoint()
        eigenvalues, axes = np.linalg.eigh(add_to_diagonals(covariance, self._floor))
        return np.maximum(eigenvalues, 0), axes


def _regular(eigenvalues: Floats, shrinkages: Floats) -> Bools:
    return np.asarray((1 - shrinkages) * eigenvalues[0] + shrinkages > _SMALLEST_EIGENVALUE)


def _deviances(
    eigenvalues: Floats,
    shrinkages: Floats,
    growth: float,
    deviations: Floats,
    residuals: Floats | None,
    pull: Floats,
) -> Floats:
    """(S, N), under (1 - s) growth (diag(eigenvalues) - pull r r') + s I for each shrinkage s."""
    kept = (1 - shrinkages[:, None]) * growth
    shrunk: Floats = kept * eigenvalues + shrinkages[:, None]
    variances = np.maximum(shrunk, _SMALLEST_EIGENVALUE)
    inverse = 1 / variances
    deviances: Floats = inverse @ (deviations**2).T + np.log(variances).sum(axis=1, keepdims=True)
    if residuals is not None:
        pulls = kept * pull
        remainders = np.maximum(1 - pulls * (inverse @ (residuals**2).T), _SMALLEST_REMAINDER)
        deviances += pulls * (inverse @ (deviations * residuals).T) ** 2 / remainders
        deviances += np.log(remainders)
    return deviances
