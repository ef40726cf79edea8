"""Find the features that add nothing to the others. The answer does not depend on units."""

from typing import NamedTuple

import numpy as np

from gda_service.core.linalg import (
    add_to_diagonals,
    eigenvalues_exceed,
    inverse_cholesky,
    pivot_order,
)
from gda_service.core.statistics import Statistics
from gda_service.core.structures import ROUNDING_EIGENVALUE, SMALLEST_EIGENVALUE, SMALLEST_VARIANCE
from gda_service.core.types import Bools, Floats, Ints

# A feature that earlier ones all but determine is considered after those that they do not. So of a
# start time, an end time and a duration, the duration is kept, in whatever order they come.
_PIVOT_THRESHOLDS = (1e-4, 1e-7)
# A residual separates the classes if its F statistic, and its sum of squares between them over that
# within them, are both above these.
_SMALLEST_F = 10
_SMALLEST_EFFECT = 0.01


class Dependence(NamedTuple):
    redundant: Bools  # (D,)
    # Whether a feature is kept for a difference from the others that is barely above rounding.
    is_ill_conditioned: bool = False


def constant_columns(statistics: Statistics) -> Bools:
    """Features with one value throughout."""
    return np.asarray(statistics.total_squares / statistics.total <= SMALLEST_VARIANCE)


def dependent_columns(statistics: Statistics) -> Dependence:
    """Features that are linear combinations of others. No feature may be constant."""
    n_classes, n_features = statistics.means.shape
    redundant = np.zeros(n_features, dtype=bool)
    spare_rows = statistics.size - n_classes
    # With fewer spare rows than features, relations hold by accident and new rows break them.
    if not (len(statistics.scatter) and spare_rows >= n_features > 0):
        return Dependence(redundant)
    within, between, units = standardised_scatter(statistics)
    if eigenvalues_exceed(within[None], 2 * SMALLEST_EIGENVALUE).all():
        return Dependence(redundant)

    kept, suspects = _split(within)
    whitening = inverse_cholesky(within[np.ix_(kept, kept)])
    equations = np.eye(n_features)[suspects]
    equations[:, kept] = -(whitening @ within[np.ix_(kept, suspects)]).T @ whitening
    # Analysis of covariance: the scatter of the suspects' residuals, with and without the classes.
    residual = equations @ within @ equations.T
    unexplained = _unexplained(between @ equations.T, between[:, kept] @ whitening.T)
    total = residual + unexplained.T @ unexplained
    magnitudes = np.abs(statistics.means).max(axis=0) * np.sqrt(statistics.total) / units
    rounding = equations**2 @ (ROUNDING_EIGENVALUE + (1e-15 * magnitudes) ** 2)
    rounding_in_total = rounding + SMALLEST_EIGENVALUE * total.diagonal()
    least_ratio = _SMALLEST_EFFECT + _SMALLEST_F * (n_classes - 1) / (spare_rows - len(kept))

    is_ill_conditioned = False
    for at, column in enumerate(suspects.tolist()):
        gain = total[at, at] - residual[at, at]
        if gain <= max(least_ratio * residual[at, at], rounding_in_total[at]):
            redundant[column] = True
            continue
        _regress_out(total, at)
        if residual[at, at] > rounding[at]:
            _regress_out(residual, at)
            is_ill_conditioned = True
    return Dependence(redundant, is_ill_conditioned)


def standardised_scatter(statistics: Statistics) -> tuple[Floats, Floats, Floats]:
    """The scatter within classes (D, D), a root of that between them (K, D), and their units.

    Each feature's scatter within classes is 1 in those units, or 0 if the label fixes the feature.
    """
    within = statistics.scatter.sum(axis=0)
    varies = within.diagonal() / statistics.total > SMALLEST_VARIANCE
    units = np.sqrt(np.where(varies, within.diagonal(), statistics.total_squares))
    between = statistics.mean_offsets() * np.sqrt(statistics.counts)[:, None] / units
    return within / np.outer(units, units), between, units


def _split(within: Floats) -> tuple[Ints, Ints]:
    """A well-conditioned set of features, and the others, which it determines within classes."""
    order = pivot_order(within, _PIVOT_THRESHOLDS)
    ordered = add_to_diagonals(within[np.ix_(order, order)], SMALLEST_EIGENVALUE / 10)
    # Row j of the inverse factor is feature j's regression on the earlier ones, divided by the
    # residual's deviation: its length is huge exactly when the relation holds.
    is_determined = (inverse_cholesky(ordered) ** 2).sum(axis=1) > 1 / (2 * SMALLEST_EIGENVALUE)
    return order[~is_determined], order[is_determined]


def _unexplained(offsets: Floats, covariates: Floats) -> Floats:
    """A root of O' inv(I + C C') O: the class offsets O, less what the covariates' C explain."""
    axes, lengths, _ = np.linalg.svd(covariates, full_matrices=False)
    along = axes.T @ offsets
    return np.concatenate([offsets - axes @ along, along / np.hypot(1, lengths)[:, None]])


def _regress_out(scatter: Floats, at: int) -> None:
    """In place, from the later variables."""
    later = scatter[at, at + 1 :] / np.sqrt(scatter[at, at])
    scatter[at + 1 :, at + 1 :] -= np.outer(later, later)
