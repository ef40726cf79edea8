"""How far each training row lies from its class, when the class is estimated without it."""

import numpy as np

from gda_service.budget import Budget
from gda_service.core.fitting import Fit
from gda_service.core.grouping import rows_by_code
from gda_service.core.mixed import MixedModel
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.learning.validation.blocks import (
    can_spare_a_block,
    distances_by_blocks,
    is_in_time_order,
)
from gda_service.learning.validation.folds import Sample
from gda_service.prediction.distance_ranks import ranks_of, standardised
from gda_service.prediction.typicality import Typicality
from gda_service.schemas.calibration import DistanceRanks

_FEWEST_ROWS = 20
_SMALLEST_REMAINDER = 1e-9
# Rows that follow the law fail each of the two tests about once in a hundred fits.
_KOLMOGOROV_LIMIT = 1.63
_TAIL, _TAIL_DEVIATIONS = 0.01, 3


def held_out_ranks(
    fitted: Fit, statistics: Statistics, law: Typicality, sample: Sample, budget: Budget
) -> DistanceRanks | None:
    """None if the rows are too few, or if they follow an exact law."""
    model, counts = fitted.model, statistics.counts
    weights = np.ones(len(sample.codes)) if sample.weights is None else sample.weights
    rows = np.flatnonzero(weights < (1 - 1e-6) * counts[sample.codes])
    if len(rows) < _FEWEST_ROWS:
        return None
    sample, weights = sample[rows], weights[rows]
    n_used: Floats | int = len(model.used)
    is_in_blocks = can_spare_a_block(fitted, statistics) and is_in_time_order(statistics, sample)
    held_out = distances_by_blocks if is_in_blocks else _held_out_distances
    distances = held_out(fitted, counts, sample, weights, budget)
    if isinstance(model, MixedModel):
        flags, removed = model.flags(sample.values), weights / statistics.unit_weights[sample.codes]
        frequencies = model.held_out_frequencies(statistics.sizes, sample.codes, removed)
        distances += 2 * np.vecdot(flags, model.log_commonest()[sample.codes] - np.log(frequencies))
        n_used = flags.sum(axis=1) + np.isfinite(model.numbers_of(sample.values)).sum(axis=1)
    shares = sample.averaging(model.priors).shares
    may_follow_law = not (fitted.has_no_exact_law or is_in_blocks)
    if may_follow_law and _are_uniform(law.tails(distances, sample.codes, n_used), shares):
        return None
    ranks = ranks_of(standardised(*law.as_f(distances, sample.codes, n_used)), shares)
    return ranks and ranks.model_copy(update={"in_time_order": is_in_blocks})


def _held_out_distances(
    fitted: Fit, counts: Floats, sample: Sample, weights: Floats, budget: Budget
) -> Floats:
    """Each row leaves whole, so that its copies cannot vouch for it; see `leave_one_out`.

    It leaves the mean and the scatter. Its small part in a shrinkage target is not followed.
    """
    model, structure = fitted.model, fitted.model.variant.structure
    values, distances = model.numbers_of(sample.values), np.zeros(len(weights))
    for k, at in rows_by_code(sample.codes, len(counts)) if len(model.used) else ():
        budget.checkpoint()
        squares = np.nan_to_num(model.factor.whiten(values[at] - model.means[k], k) ** 2)
        if structure.ndim != 1:
            squares = squares.sum(axis=1, keepdims=True)
        stretch = counts[k] / (counts[k] - weights[at])
        share = weights[at] * fitted.estimate.own_weights[0 if model.variant.shared else k]
        # A spherical covariance loses the row evenly in every direction.
        pull = share * stretch / (1 if structure.ndim else len(model.used))
        remainders = np.maximum(1 - pull[:, None] * squares, _SMALLEST_REMAINDER)
        # The divisor loses the row too, but a regularised covariance hardly feels that.
        kept = 1 if fitted.estimate.is_regularised else 1 - share
        distances[at] = kept * stretch**2 * (squares / remainders).sum(axis=1)
    return distances


def _are_uniform(tails: Floats, shares: Floats) -> bool:
    """By Kolmogorov's test, and by how many are in the far tail, where that test is weak."""
    order, noise = np.argsort(tails), float(np.sqrt(shares @ shares))
    worst = np.abs(shares[order].cumsum() - shares[order] / 2 - tails[order]).max()
    excess = shares[tails < _TAIL].sum() - _TAIL - noise**2 / 2
    return bool(
        worst < _KOLMOGOROV_LIMIT * noise and excess < _TAIL_DEVIATIONS * noise * _TAIL**0.5
    )
