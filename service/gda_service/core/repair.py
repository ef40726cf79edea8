"""The rule for singular data. It needs only the statistics, and does not depend on units."""

import numpy as np

from gda_service.core.regularisation import CovarianceSpec, Estimate, pooled_covariance, shrunk
from gda_service.core.statistics import Statistics
from gda_service.core.structures import SMALLEST_EIGENVALUE, SMALLEST_VARIANCE, Structure
from gda_service.core.types import Floats


def repaired_covariance(
    statistics: Statistics, spec: CovarianceSpec, singular: Estimate
) -> Estimate:
    """Replace a singular stack of covariances by one drawn towards a regular target."""
    structure, sizes = spec.variant.structure, statistics.sizes
    n_features = len(statistics.features)
    target, kept = _target(statistics, spec)
    repaired = target
    own_weights = singular.own_weights * kept
    if not spec.variant.shared:
        # The target counts as a few extra rows, and for less in a large class, so that one which
        # is defined by a constant value keeps a very small variance there.
        extra = n_features if structure.has_correlations else 1
        extra_rows = extra * np.minimum(1, 2 * n_features / sizes) ** 2
        share = extra_rows / (spec.divisors(statistics) / statistics.unit_weights + extra_rows)
        weight = structure.per_matrix(share)
        repaired = (1 - weight) * singular.covariance + weight * target
        through_target = kept / (spec.pooled_divisor(statistics) or np.inf)
        own_weights = (1 - share) * singular.own_weights + share * through_target
    return Estimate(_safe_to_invert(structure, repaired, n_features), own_weights, True)


def _target(statistics: Statistics, spec: CovarianceSpec) -> tuple[Floats, float]:
    """A regular covariance, and the share of the pooled one that it keeps."""
    structure, size = spec.variant.structure, statistics.size
    n_features = len(statistics.features)
    variances = statistics.squares.sum(axis=0) / (spec.pooled_divisor(statistics) or np.inf)
    # A column that is constant within classes separates them perfectly, so it gets a tiny variance.
    sharp = statistics.total_squares / statistics.total / max(size, 1)
    units = np.where(variances > SMALLEST_VARIANCE, variances, sharp)
    if not structure.has_correlations:
        return structure.from_variances(units[None]), 1.0
    pooled = pooled_covariance(statistics, spec)
    if spec.shrinkage != "auto":
        pooled = shrunk(structure, pooled, variances, np.array([spec.shrinkage]))
    standardised = structure.in_units(pooled, units)[0]
    trace, trace_of_square = standardised.trace(), np.vdot(standardised, standardised)
    freedom = max(size - len(statistics.counts), 1)
    denominator = (freedom + 1) * (trace_of_square - trace**2 / n_features)
    noise = trace_of_square + trace**2
    intensity = max(noise / denominator, 1 / (size + 1)) if denominator > noise else 1.0
    return shrunk(structure, pooled, units, np.array([intensity])), 1 - intensity


def _safe_to_invert(structure: Structure, covariance: Floats, n_features: int) -> Floats:
    """With millions of rows the target's weight falls below rounding; put back just enough."""
    weak = ~structure.is_regular(covariance)
    if weak.any():
        variances = structure.variances(covariance[weak], n_features)
        ridge = 10 * (SMALLEST_EIGENVALUE * variances + SMALLEST_VARIANCE)
        covariance[weak] += structure.from_variances(ridge)
    return covariance
