"""Leave-one-out scores of full covariances, for many shrinkages from one eigendecomposition.

In units of the pooled deviations, shrinking by s turns each eigenvalue l into (1 - s) l + s, and
leaving a row out is a change of rank one. Two small effects of the row are not followed exactly:
its share of those units, and how a blend's two divisors change. That is ample for choosing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gda_service.budget import Budget
from gda_service.core.indicators import gaussian_features, smoothed
from gda_service.core.linalg import add_to_diagonals
from gda_service.core.redundancy import constant_columns
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.structures import SMALLEST_VARIANCE
from gda_service.core.types import Bools, Floats, Ints
from gda_service.core.variants import Variant
from gda_service.learning.validation.folds import Sample

_SMALLEST_EIGENVALUE = 1e-8
_SMALLEST_REMAINDER = 1e-9


def varying_features(statistics: Statistics, variant: Variant) -> Ints:
    used = gaussian_features(statistics, variant)
    return used[~constant_columns(statistics)[used]]


class Trial(NamedTuple):
    """One shrinkage's scores: distance plus log-determinant, (K, N)."""

    shrinkage: float
    deviances: Floats


class SpectralSearch:
    """`sample` holds rows of `statistics` whose classes have more than one to spare."""

    def __init__(
        self, statistics: Statistics, spec: CovarianceSpec, sample: Sample, budget: Budget
    ) -> None:
        self._budget = budget
        used = varying_features(statistics, spec.variant)
        statistics = smoothed(statistics).with_features(used)
        counts, self._codes = statistics.counts, sample.codes
        self._n_features = len(used)
        self._divisors = spec.divisors(statistics)
        self._divisor = spec.pooled_divisor(statistics)
        self._units = statistics.unit_weights
        # How much the pooled covariance grows when its divisor loses a row.
        self._growth = 1 / (1 - 1 / float((self._divisors / self._units).sum()))
        variances = statistics.squares.sum(axis=0) / self._divisor
        separators = variances <= SMALLEST_VARIANCE
        # A column that is constant within classes gets the tiny variance that a repair gives it.
        sharp = statistics.total_squares / statistics.total / statistics.size
        units = np.sqrt(np.where(separators, sharp, variances))
        self._log_units = 2 * float(np.log(units).sum())
        origin = statistics.means.mean(axis=0)
        self._means = (statistics.means - origin) / units
        self._rows = (sample.values.take(used, axis=1) - origin) / units
        self._scatter = statistics.scatter / np.outer(units, units)
        self._floor = separators.astype(float)
        removed = sample.held_out_weights()
        self._stretch = counts[sample.codes] / (counts[sample.codes] - removed)
        self._lost = removed * self._stretch
        if 2 * (len(self._rows) + len(counts)) < len(used) and not separators.any():
            self._drop_empty_directions()

    def _drop_empty_directions(self) -> None:
        """With few rows, all lie in a small subspace; outside it every class is alike."""
        basis = np.linalg.qr(np.concatenate([self._rows, self._means]).T).Q
        scatter = basis.T @ self._scatter @ basis
        if np.isclose(scatter.trace(0, 1, 2).sum(), self._scatter.trace(0, 1, 2).sum(), rtol=1e-9):
            self._rows, self._means, self._scatter = (
                self._rows @ basis,
                self._means @ basis,
                scatter,
            )
            self._floor = np.zeros(basis.shape[1])

    def shared(self, shrinkages: Floats) -> Iterator[Trial]:
        """One covariance for all classes. Singular ones are left out."""
        eigenvalues, axes = self._spectrum(self._scatter.sum(axis=0) / self._divisor)
        rows, means = self._rows @ axes, self._means @ axes
        residuals, own = rows - means[self._codes], (self._codes, np.arange(len(rows)))
        growth = self._growth
        for shrinkage in shrinkages[_regular(eigenvalues, shrinkages)].tolist():
            inverse = 1 / ((1 - shrinkage) * growth * eigenvalues + shrinkage)
            weighted, pull = means * inverse, (1 - shrinkage) * growth * self._lost / self._divisor
            distances = (
                np.vecdot(weighted, means)[:, None] - 2 * weighted @ rows.T + rows**2 @ inverse
            )
            products = (residuals * rows) @ inverse - weighted @ residuals.T
            distances[own] = nearest = residuals**2 @ inverse
            remainders = np.maximum(1 - pull * nearest, _SMALLEST_REMAINDER)
            distances += pull * products**2 / remainders
            distances[own] *= self._stretch**2
            distances += np.log(remainders) - np.log(inverse).sum()
            yield self._trial(shrinkage, distances)

    def per_class(self, pooling: float, shrinkages: Floats) -> Iterator[Trial]:
        """Each class's covariance blended with the pooled one. Singular ones are left out."""
        pooled_share = pooling / self._divisor
        pooled = pooled_share * self._scatter.sum(axis=0)
        pooled_growth = pooling * self._growth
        deviances = np.empty((len(self._means), len(shrinkages), len(self._rows)))
        unrotated = self._rows - self._means[self._codes]
        regular = np.ones(len(shrinkages), dtype=bool)
        for k, divisor in enumerate(self._divisors.tolist()):
            own_share = (1 - pooling) / divisor if divisor else 0
            eigenvalues, axes = self._spectrum(own_share * self._scatter[k] + pooled)
            regular &= _regular(eigenvalues, shrinkages)
            spectrum = eigenvalues, shrinkages
            deviations = (self._rows - self._means[k]) @ axes
            residuals = unrotated @ axes if pooling else None
            growth = 1 - pooling + pooled_growth
            deviances[k] = _deviances(
                *spectrum, growth, deviations, residuals, pooled_share * self._lost
            )
            if len(own := np.flatnonzero(self._codes == k)):
                growth = (1 - pooling) * divisor / (divisor - self._units[k]) + pooled_growth
                residuals, pull = deviations[own], (own_share + pooled_share) * self._lost[own]
                stretched = residuals * self._stretch[own, None]
                deviances[k][:, own] = _deviances(*spectrum, growth, stretched, residuals, pull)
        for position in np.flatnonzero(regular).tolist():
            yield self._trial(float(shrinkages[position]), deviances[:, position])

    def _trial(self, shrinkage: float, deviances: Floats) -> Trial:
        """In the features' own units, and with the directions that were dropped as empty."""
        n_empty = self._n_features - self._rows.shape[1]
        deviances += self._log_units + (n_empty and n_empty * math.log(shrinkage))
        return Trial(shrinkage, deviances)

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
    variances = np.maximum(kept * eigenvalues + shrinkages[:, None], _SMALLEST_EIGENVALUE)
    inverse = 1 / variances
    deviances: Floats = inverse @ (deviations**2).T + np.log(variances).sum(axis=1, keepdims=True)
    if residuals is not None:
        pulls = kept * pull
        remainders = np.maximum(1 - pulls * (inverse @ (residuals**2).T), _SMALLEST_REMAINDER)
        deviances += pulls * (inverse @ (deviations * residuals).T) ** 2 / remainders
        deviances += np.log(remainders)
    return deviances
