"""Covariances from statistics: the plain estimates, and the blends that a caller may ask for."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gda_service.core.statistics import Statistics
from gda_service.core.structures import SMALLEST_VARIANCE, Structure
from gda_service.core.types import Floats
from gda_service.core.variants import Variant


@dataclass(frozen=True)
class CovarianceSpec:
    """How statistics become covariances."""

    variant: Variant
    unbiased: bool = False
    pooling: float = 0.0
    shrinkage: float | Literal["auto"] = 0.0
    repair: bool = True

    def divisors(self, statistics: Statistics) -> Floats:
        """What each class's own scatter is divided by."""
        return self.divisors_for(statistics.counts, statistics.sizes)

    def divisors_for(self, counts: Floats, sizes: Floats) -> Floats:
        return np.maximum(counts - self.unbiased * (counts / sizes), 0)

    def pooled_divisor(self, statistics: Statistics) -> float:
        return float(self.divisors(statistics).sum())


def pooled_covariance(statistics: Statistics, spec: CovarianceSpec) -> Floats:
    """The covariance that the classes would share, (1, ...)."""
    scatter = spec.variant.structure.scatter(statistics).sum(axis=0, keepdims=True)
    # With no rows to spare the estimate is zero, which the repair then deals with.
    return np.asarray(scatter / (spec.pooled_divisor(statistics) or np.inf))


class Estimate(NamedTuple):
    covariance: Floats  # (G, ...)
    own_weights: Floats  # (G,): the factor by which each contains its own scatter
    is_regularised: bool
    # Of any of its correlation matrices, if shrinkage has put a bound on that.
    least_eigenvalue: float = 0.0


def blended_covariance(statistics: Statistics, spec: CovarianceSpec) -> Estimate:
    """The variant's covariances after pooling and shrinkage. They may be singular."""
    structure, sizes, shared = spec.variant.structure, statistics.sizes, spec.variant.shared
    covariance = pooled = pooled_covariance(statistics, spec)
    own_weights = np.array([1 / (spec.pooled_divisor(statistics) or np.inf)])
    pooling = 0 if shared or len(sizes) == 1 else spec.pooling
    if not shared:
        divisors = spec.divisors(statistics)
        divisors[divisors == 0] = np.inf
        covariance = structure.scatter(statistics) / structure.per_matrix(divisors)
        own_weights = (1 - pooling) / divisors + pooling * own_weights
        if pooling:
            covariance = (1 - pooling) * covariance + pooling * pooled
    # A shared diagonal covariance is its own target.
    if not spec.shrinkage or (shared and not structure.has_correlations):
        return Estimate(covariance, own_weights, bool(pooling))

    n_features = len(statistics.features)
    variances = structure.variances(pooled, n_features)[0]
    if spec.shrinkage == "auto":
        spare = np.array([statistics.size - len(sizes)])
        freedom = spare if shared else _blended_freedom(sizes, pooling)
        units = np.where(variances > SMALLEST_VARIANCE, variances, 1)
        intensity = oas_intensity(
            structure, structure.in_units(covariance, units), freedom, n_features
        )
    else:
        intensity = np.array([spec.shrinkage])
    covariance = shrunk(structure, covariance, variances, intensity)
    diagonal = np.maximum(structure.variances(covariance, n_features), SMALLEST_VARIANCE)
    least = float((intensity[:, None] * variances / diagonal).min(initial=1))
    return Estimate(covariance, own_weights * (1 - intensity), True, least)


def shrunk(
    structure: Structure, covariance: Floats, variances: Floats, intensity: Floats
) -> Floats:
    """Blend each covariance with the diagonal one that has `variances`."""
    weight = structure.per_matrix(intensity)
    return structure.with_variances_added((1 - weight) * covariance, intensity[:, None] * variances)


def oas_intensity(
    structure: Structure, standardised: Floats, freedom: Floats, n_features: int
) -> Floats:
    """How far to shrink each covariance towards the identity: its noise over its distance from it.

    For a correlation matrix S this is the oracle approximating shrinkage of Chen, Wiesel, Eldar
    and Hero, (tr S^2 + (tr S)^2) / ((n + 1) (tr S^2 - (tr S)^2 / D)).
    """
    excess = standardised - structure.from_variances(np.ones((1, n_features)))
    distance = structure.trace_of_product(excess, excess, n_features)
    noise = structure.sampling_error(standardised, n_features) / (np.maximum(freedom, 1) + 1)
    # An estimate with no rows to spare is all noise, though the formula sees none in a zero matrix.
    informative = (distance > noise) & (freedom > 0)
    return np.asarray(np.divide(noise, distance, out=np.ones_like(noise), where=informative))


def _blended_freedom(sizes: Floats, pooling: float) -> Floats:
    """Satterthwaite's degrees of freedom for each class's blend of its own and others' scatter."""
    own = np.maximum(sizes - 1, 0)
    total = own.sum()
    if not pooling or not total:
        return own
    others = pooling * (1 - own / total)
    variance = (1 - others) ** 2 / np.maximum(own, 1e-9) + others * pooling / total
    return np.asarray(np.where(own > 0, 1 / np.maximum(variance, 1 / total), pooling * total))
