"""Hold out runs of neighbouring rows, for readings in time order.

Such a row resembles its neighbours, which vouch for it if it is left out alone. New readings have
no such help, and would be called novel far too often.
"""

import math

import numpy as np

from gda_service.budget import Budget
from gda_service.core.fitting import Fit
from gda_service.core.grouping import Run, rows_by_code
from gda_service.core.statistics import Statistics
from gda_service.core.structures import Structure
from gda_service.core.types import Bools, Floats, Ints
from gda_service.features.batches import Batch
from gda_service.learning.validation.folds import Sample

_BLOCKS = 10
# Of a number with the one before it; and in standard errors.
_LEAST_AUTOCORRELATION, _LEAST_EVIDENCE = 0.1, 4
_MOST_AUTOCORRELATION = 0.999
_SMALLEST_REMAINDER = 1e-9


def is_in_time_order(statistics: Statistics, sample: Sample) -> bool:
    """A table that was sorted by one of its numbers is not."""
    numbers = statistics.encoding.numbers
    found, is_sorted = _serial_correlations(sample.values.take(numbers, axis=1), sample.codes)
    found = found[np.isfinite(found)]
    return bool(len(found) and found.mean() > _least(len(sample.codes)) and not is_sorted.any())


def autocorrelations(head: Batch | None) -> dict[str, float] | None:
    """By feature, those that are clear in some consecutive rows, and are not from sorting."""
    if head is None or _least(len(head.values)) >= _MOST_AUTOCORRELATION:
        return None
    found, is_sorted = _serial_correlations(head.values, head.labels.codes)
    clear = np.flatnonzero((found > _least(len(head.values))) & ~is_sorted)
    return {
        head.encoding.features[j]: min(round(found[j].item(), 3), _MOST_AUTOCORRELATION)
        for j in clear
    } or None


def _least(n_rows: int) -> float:
    return max(_LEAST_AUTOCORRELATION, _LEAST_EVIDENCE / math.sqrt(n_rows))


@np.errstate(all="ignore")
def _serial_correlations(values: Floats, codes: Ints) -> tuple[Floats, Bools]:
    """(D,) each: of a row with the one before in its class, or NaN; and whether that is sorting."""
    order = codes.argsort(kind="stable")
    deviations, is_first = values[order], np.diff(codes[order], prepend=-1) != 0
    starts = np.flatnonzero(is_first)
    run = Run(deviations, None, np.diff(starts, append=len(codes)))
    run.centre()
    deviations = run.rows
    found = np.einsum("nd,nd->d", deviations[1:], deviations[:-1]) / np.einsum(
        "nd,nd->d", deviations, deviations
    )
    is_sorted = found > _LEAST_AUTOCORRELATION
    steps = np.diff(deviations[:, is_sorted], axis=0)[~is_first[1:]]
    # A setting that was changed once or twice only rises too.
    is_sorted[is_sorted] = ((steps >= 0).all(0) | (steps <= 0).all(0)) & (
        np.count_nonzero(steps, axis=0) > 2
    )
    return found, is_sorted


def can_spare_a_block(fitted: Fit, statistics: Statistics) -> bool:
    """A plain covariance that has few rows for each feature would be much worse without one."""
    variant = fitted.model.variant
    if fitted.estimate.is_regularised or not variant.structure.has_correlations:
        return True
    n_rows = statistics.n_rows.sum() if variant.shared else statistics.n_rows.min()
    return bool(n_rows > 2 * len(fitted.model.used))


def distances_by_blocks(
    fitted: Fit, counts: Floats, sample: Sample, weights: Floats, budget: Budget
) -> Floats:
    """Each row's squared distance from its class, as estimated without the row's block."""
    model, distances = fitted.model, np.zeros(len(weights))
    values = model.numbers_of(sample.values)
    for k, rows in rows_by_code(sample.codes, len(counts)) if len(model.used) else ():
        own_weight = fitted.estimate.own_weights[0 if model.variant.shared else k]
        whitened = np.nan_to_num(model.factor.whiten(values[rows] - model.means[k], k))
        for block in np.array_split(np.arange(len(rows)), min(_BLOCKS, len(rows))):
            budget.checkpoint()
            deviations, removed = whitened[block], weights[rows[block]]
            total, left = removed @ deviations, counts[k] - removed.sum()
            # The scatter loses these rows' outer products, and that of the shift in the mean.
            lost = np.vstack([deviations * np.sqrt(removed)[:, None], total / np.sqrt(left)])
            found = _distances_without(
                model.variant.structure, lost * np.sqrt(own_weight), deviations + total / left
            )
            kept = 1 if fitted.estimate.is_regularised else 1 - own_weight * removed.sum()
            distances[rows[block]] = kept * found
    return distances


def _distances_without(structure: Structure, lost: Floats, deviations: Floats) -> Floats:
    """Under the identity, less what `structure` keeps of the outer products of `lost`."""
    if not structure.has_correlations:
        variances = structure.from_variances((lost**2).sum(axis=0, keepdims=True))
        return np.asarray((deviations**2 / np.maximum(1 - variances, _SMALLEST_REMAINDER)).sum(1))
    _, lengths, axes = np.linalg.svd(lost, full_matrices=False)
    gains = lengths**2 / np.maximum(1 - lengths**2, _SMALLEST_REMAINDER)
    return np.asarray(np.vecdot(deviations, deviations) + (deviations @ axes.T) ** 2 @ gains)
