"""Exact leave-one-out scores, in closed form.

Take a weight w of a row out of a class that has n. With r its deviation from the class's mean and
g = n / (n - w), its deviation from the new mean is g r, the scatter loses w g r r', and each
divisor loses w. So a refit differs from the full model by one term, the size of the row's leverage.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gda_service.core.fitting import Fit
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.scores import Scores
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Ints
from gda_service.learning.validation.folds import Sample

# A variance left with less than this share may as well be gone, and the refit needs a repair.
_SMALLEST_REMAINDER = 1e-7
_NUMBERS_AT_ONCE = 1 << 17


class NoClosedFormError(Exception):
    """Its message says why."""


class _Removal(NamedTuple):
    """A block of N rows, and what leaving each out does."""

    rows: Floats  # (N, D), used features only
    own: tuple[Ints, Ints]  # indexes each row's own class in (K, N)
    removed: Floats  # w
    stretch: Floats  # g; 0 for a class's only row, whose deviation is 0 too


def leave_one_out(
    fitted: Fit, statistics: Statistics, spec: CovarianceSpec, sample: Sample
) -> Iterator[tuple[slice, Scores]]:
    """Score rows of the fit, each without one copy of itself. Priors stay as they are."""
    model = fitted.model
    if not isinstance(model, MixedModel):
        yield from _of_gaussians(fitted, statistics, spec, sample)
        return
    if len(model.encoding.fills.features):
        raise NoClosedFormError("its numbers have gaps")
    removed = sample.held_out_weights() / statistics.unit_weights[sample.codes]
    if (statistics.sizes[sample.codes] - removed <= 1e-9 * removed).any():
        raise NoClosedFormError("a class has only one row")
    blocks: Iterable[tuple[slice, Scores]] = [(slice(None), Scores(np.log(model.priors)[:, None]))]
    for at, scores in (
        _of_gaussians(fitted, statistics, spec, sample) if len(model.used) else blocks
    ):
        flags, codes = model.flags(sample.values[at]), sample.codes[at]
        evidence = np.log(model.frequencies) @ flags.T
        own = model.held_out_frequencies(statistics.sizes, codes, removed[at])
        evidence[codes, np.arange(len(codes))] = np.vecdot(flags, np.log(own))
        yield at, Scores(scores.by_class + evidence)


def _of_gaussians(
    fitted: Fit, statistics: Statistics, spec: CovarianceSpec, sample: Sample
) -> Iterator[tuple[slice, Scores]]:
    model, counts = fitted.model, statistics.counts
    full, shared = model.variant.structure.has_correlations, model.variant.shared
    blend = 0.0 if spec.shrinkage == "auto" else 1 - (1 - spec.pooling) * (1 - spec.shrinkage)
    if fitted.is_repaired or len(model.used) == 0:
        raise NoClosedFormError("its covariance needed a repair")
    if (full or not shared) and spec.shrinkage == "auto":
        raise NoClosedFormError("its shrinkage would be estimated anew")
    if full and (spec.shrinkage or (spec.pooling and not shared)):
        raise NoClosedFormError("its covariance is regularised")

    log_priors = np.log(model.priors)[:, None]
    values = model.used_values(sample.values)
    weights = sample.held_out_weights()
    # The other forms start from expanded distances, which classes far apart would spoil.
    feature_by_feature = not full and ((blend and not shared) or not model.kernel.is_safe)
    per_row = model.means.size if feature_by_feature else sum(model.means.shape)
    step = min(max(_NUMBERS_AT_ONCE // per_row, 1), model.kernel.block_rows)
    form = _Downdates(model, statistics, spec)
    for start in range(0, len(values), step):
        at = slice(start, start + step)
        codes, removed = sample.codes[at], weights[at]
        left = counts[codes] - removed
        alone = left <= 1e-9 * removed
        stretch = np.divide(counts[codes], left, out=np.zeros(len(left)), where=~alone)
        removal = _Removal(values[at], (codes, np.arange(len(codes))), removed, stretch)
        if alone.any() and (len(counts) == 1 or not shared):
            raise NoClosedFormError("a class has only one row")
        if feature_by_feature:
            distances, log_determinants = form.blended(removal, 1.0 if shared else blend)
        else:
            distances, log_determinants = (
                form.shared(removal) if shared else form.per_class(removal)
            )
        if alone.any():
            distances[codes[alone], alone] = np.inf
        distances += log_determinants
        yield at, Scores(log_priors - distances / 2)


class _Downdates:
    """Each method gives distances, (K, N), and log-determinants, (K, N) or if shared (N,)."""

    def __init__(self, model: Model, statistics: Statistics, spec: CovarianceSpec) -> None:
        self._model, self._structure = model, model.variant.structure
        self._divisors = spec.divisors(statistics)
        self._pooled_divisor = spec.pooled_divisor(statistics)
        self._unbiased = spec.unbiased
        self._squares = statistics.squares.take(model.used, axis=1)
        if model.variant.shared and self._structure.has_correlations:
            self._between = model.distances(model.means)

    def per_class(self, removal: _Removal) -> tuple[Floats, Floats]:
        """Only the row's own class changes."""
        model, (rows, own, removed, stretch) = self._model, removal
        n_features, divisor = rows.shape[1], self._divisors[own[0]]
        kept = _checked(1 - removed / divisor)
        distances = model.distances(rows)
        if self._structure.ndim == 1:
            squares = (rows - model.means[own[0]]) ** 2 / model.covariance[own[0]]
            remainder = _checked(1 - (removed * stretch / divisor)[:, None] * squares)
            distance, log_remainder = (squares / remainder).sum(axis=1), _sum_of_logs(remainder)
        else:
            # A full covariance loses it all in one direction, and a spherical one evenly in D.
            directions = 1 if self._structure.has_correlations else n_features
            remainder = _checked(1 - removed * stretch * distances[own] / (divisor * directions))
            distance, log_remainder = distances[own] / remainder, directions * np.log(remainder)
        distances[own] = stretch**2 * kept * distance
        log_determinants = np.repeat(model.factor.log_determinants[:, None], len(rows), axis=1)
        log_determinants[own] += log_remainder - n_features * np.log(kept)
        return distances, log_determinants

    def shared(self, removal: _Removal) -> tuple[Floats, Floats]:
        model, (rows, own, removed, stretch) = self._model, removal
        pull = removed * stretch / self._pooled_divisor
        if self._structure.has_correlations:
            # Sherman and Morrison's formula; the law of cosines gives r' inv(C) (x - m).
            distances = model.distances(rows)
            nearest = distances[own]
            products = distances - self._between.take(own[0], axis=1)
            products += nearest
            products *= products
            remainder = _checked(1 - pull * nearest)
            log_remainder = np.log(remainder)
            products *= pull / (4 * remainder)
            distances += products
        elif self._structure.ndim == 1:
            # Each row has precisions of its own; features go down the columns, (D, N).
            scales, origin = model.factor.whitening[0].T, model.means[0][:, None]
            means = (model.means.T - origin) * scales
            centred = np.subtract(rows.T, origin, out=np.empty(rows.shape[::-1]))
            centred *= scales
            weights = centred - means.take(own[0], axis=1)
            weights *= weights
            weights *= -pull
            weights += 1
            log_remainder = _sum_of_logs(_checked(weights).T)
            np.reciprocal(weights, out=weights)
            distances = (means**2).T @ weights
            weights *= centred
            distances -= (2 * means.T) @ weights
            distances += np.einsum("dn,dn->n", weights, centred)
        else:
            distances = model.distances(rows)
            remainder = _checked(1 - pull * distances[own] / rows.shape[1])
            log_remainder = rows.shape[1] * np.log(remainder)
            distances /= remainder
        distances[own] *= stretch**2
        distances *= (kept := self._pooled_share(removal))
        change = log_remainder - rows.shape[1] * np.log(kept)
        return distances, model.factor.log_determinants + change

    def blended(self, removal: _Removal, blend: float) -> tuple[Floats, Floats]:
        """Variances that take `blend` from the pooled ones: every class changes, (K, N, D)."""
        rows, own, removed, stretch = removal
        deviations = rows - self._model.means[:, None]
        squares, lost = self._squares, (removed * stretch)[:, None] * deviations[own] ** 2
        if self._structure.ndim == 0:
            squares, lost = squares.mean(axis=1, keepdims=True), lost.mean(axis=1, keepdims=True)
        pooled = squares.sum(axis=0)
        divisor = self._pooled_divisor * self._pooled_share(removal)[:, None]
        variances = (blend * pooled * _checked(1 - lost / pooled) / divisor)[None]
        if blend < 1:
            divisors = self._divisors[own[0]]
            left = divisors * _checked(1 - removed / divisors)
            unshared = squares / np.where(self._divisors > 0, self._divisors, np.inf)[:, None]
            private = np.repeat(unshared[:, None], len(rows), axis=1)
            private[own] = np.maximum(squares[own[0]] - lost, 0) / left[:, None]
            variances = variances + (1 - blend) * private
        deviations[own] *= stretch[:, None]
        repeats = rows.shape[1] / variances.shape[2]
        before = self._model.covariance.reshape(len(self._model.covariance), 1, -1)
        change = repeats * _sum_of_logs(variances / before)
        log_determinants = self._model.factor.log_determinants[:, None] + change
        scaled = deviations / variances
        return np.vecdot(deviations, scaled), log_determinants

    def _pooled_share(self, removal: _Removal) -> Floats:
        """What is left of the pooled divisor. N - K is unchanged when a class goes too."""
        spent = removal.removed * (1 - self._unbiased * (removal.stretch == 0))
        return _checked(1 - spent / self._pooled_divisor)


def _checked(remainders: Floats) -> Floats:
    if not remainders.min() > _SMALLEST_REMAINDER:
        raise NoClosedFormError("without some row its covariance would need a repair")
    return remainders


def _sum_of_logs(ratios: Floats) -> Floats:
    """Along the last axis, of numbers near or below 1. One logarithm costs ten products."""
    with np.errstate(over="ignore"):
        products = ratios.prod(axis=-1)
    if products.min() > 1e-300 and products.max() < 1e300:
        return np.asarray(np.log(products))
    return np.asarray(np.log(ratios).sum(axis=-1))
