"""What Gaussians should be fitted to, when some features are indicators.

A full covariance takes them as R's formulas do, without one level of each category. Other variants
take only the numbers that were measured, and give the indicators frequencies instead.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gda_service.core.linalg import add_to_diagonals
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Ints
from gda_service.core.variants import Variant

# Shrinkage keeps each variance, so alone it would trust a level of one row as much as one of
# a thousand. This much more scatter halves the effect of a level that has as many rows.
SMOOTHING_ROWS = 20
_ROUNDING = 1e-12


def gaussian_features(statistics: Statistics, variant: Variant) -> Ints:
    """The commonest level is the one to go, so that the order of the rows does not matter."""
    encoding, everything = statistics.encoding, np.arange(len(statistics.features))
    if not encoding.has_indicators:
        return everything
    if not variant.structure.has_correlations:
        return encoding.numbers
    totals, references = statistics.counts @ statistics.means, []
    for column, start in zip(encoding.columns, encoding.starts.tolist(), strict=False):
        if not column.size:
            levels = totals[start : start + column.n_features]
            references.append(start + int((levels >= (1 - 1e-9) * levels.max()).argmax()))
    return np.delete(everything, references)


def gaussian_statistics(statistics: Statistics, spec: CovarianceSpec) -> Statistics:
    """Of all the features, with the sums that `spec` should estimate from."""
    if not statistics.encoding.has_indicators:
        return statistics
    if not spec.variant.structure.has_correlations:
        return _as_if_complete(statistics, spec)
    is_regularised = spec.shrinkage or (spec.pooling and not spec.variant.shared)
    return smoothed(statistics) if is_regularised else statistics


def smoothed(statistics: Statistics) -> Statistics:
    if not statistics.encoding.has_indicators:
        return statistics
    extra = np.outer(
        statistics.counts / statistics.size, [SMOOTHING_ROWS] * len(statistics.features)
    )
    extra[:, statistics.encoding.numbers] = 0
    per_matrix = extra if len(statistics.scatter) == len(extra) else extra.sum(axis=0)
    scatter = add_to_diagonals(statistics.scatter.copy(), per_matrix)
    return replace(statistics, squares=statistics.squares + extra, scatter=scatter)


def frequencies(statistics: Statistics, variant: Variant) -> Floats | None:
    """(K, M): each outcome's share of each class, with Laplace's smoothing if they are scored."""
    if not statistics.encoding.has_indicators:
        return None
    outcomes, sizes = statistics.encoding.outcomes, statistics.sizes[:, None]
    shares = np.clip(outcomes.of(statistics.means), 0, 1)
    if variant.structure.has_correlations:
        return shares
    return np.asarray((sizes * shares + 1) / (sizes + outcomes.sizes.repeat(outcomes.sizes)))


class Measured(NamedTuple):
    """(K, all features) each, over the cells that were not filled in."""

    shares: Floats  # of the class's rows
    means: Floats
    squares: Floats


def measured(statistics: Statistics) -> Measured:
    """A class's filled cells all have one value, so they can be taken out of its sums again."""
    features, indicators, fills = statistics.encoding.fills
    shares, means = np.ones_like(statistics.means), statistics.means.copy()
    squares, gaps = statistics.squares.copy(), means[:, indicators]
    shares[:, features] = seen = np.where(gaps < 1 - _ROUNDING, 1 - gaps, 0)
    shifts = np.divide(means[:, features] - fills, seen, out=np.zeros_like(seen), where=seen > 0)
    means[:, features] = np.where(gaps > 0, fills + shifts, means[:, features])
    left = squares[:, features] - statistics.counts[:, None] * gaps * seen * shifts**2
    squares[:, features] = left * ((left > _ROUNDING * squares[:, features]) & (seen > 0))
    return Measured(shares, means, squares)


class Overall(NamedTuple):
    """For each of the encoding's numbers, over the measured cells of all the classes."""

    shares: Floats  # of the rows
    means: Floats
    deviations: Floats


def overall(statistics: Statistics) -> Overall:
    shares, means, squares = (each[:, statistics.encoding.numbers] for each in measured(statistics))
    weights = shares * statistics.counts[:, None]
    totals = np.maximum(weights.sum(axis=0), 1e-300)
    # Working from one class's mean leaves a constant with a deviation of exactly zero.
    origin = means[weights.argmax(axis=0), np.arange(means.shape[1])]
    shift = (weights * (means - origin)).sum(axis=0) / totals
    squares = (squares + weights * (means - origin - shift) ** 2).sum(axis=0)
    return Overall(totals / statistics.total, origin + shift, np.sqrt(squares / totals))


def _as_if_complete(statistics: Statistics, spec: CovarianceSpec) -> Statistics:
    """With squares that give the measured cells' variances when divided as usual."""
    features = statistics.encoding.fills.features
    shares, means, squares = measured(statistics)
    shares, sums = shares[:, features], squares[:, features]
    divisors = spec.divisors(statistics)[:, None]
    spare = np.maximum(divisors - statistics.counts[:, None] * (1 - shares), 0)
    spare[spare < _ROUNDING * divisors] = 0
    pooled = sums.sum(axis=0) / np.where(spare.any(axis=0), spare.sum(axis=0), np.inf)
    # A class in which nothing was measured has the mean and variance of the others.
    own = np.where(shares > 0, sums / np.where(spare > 0, spare, np.inf), pooled)
    squares[:, features] = divisors * (pooled if spec.variant.shared else own)
    return replace(statistics, means=means, squares=squares)
