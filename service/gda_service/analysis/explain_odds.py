"""Each feature's share of the log-odds of one class over another.

The log-odds f is at most quadratic. Start from the point midway between the two classes' means, and
move the features to the row's values one at a time: a feature's contribution is the change that its
move makes, averaged over all orders of moving (its Shapley value). For a quadratic that is exactly
its displacement times the slope of f halfway along. So the contributions add up to
f(row) - f(start), and depend on neither the columns' order nor their units.

A column's contribution is the sum of its features'. No row lies between two levels, so a category
starts from a level drawn by those two classes' mean frequencies. In a mixed model, a level's
contribution is the logarithm of the ratio of its frequencies.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gda_service.analysis.checks import check_finite
from gda_service.analysis.offsetting import note_offsetting_pairs
from gda_service.budget import FEWER_GAPS, Budget
from gda_service.core.encoding import Encoding
from gda_service.core.gaps import Patterns
from gda_service.core.grouping import rows_by_code
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.scores import Scores
from gda_service.core.statistics import ScatterLevel
from gda_service.core.types import Floats, Ints, Note
from gda_service.prediction.predictor import Predictor
from gda_service.tables.table import Table

_BLENDED_ROWS = 128


def odds_items(
    predictor: Predictor,
    table: Table,
    encoded: Floats,
    priors: Floats,
    decide: Callable[[Scores], Ints],
    notes: dict[frozenset[int], Note],
    budget: Budget,
) -> Iterator[dict[str, object]]:
    model, has_gaps = predictor.model, table.may_lack_values
    chosen, against = np.empty((2, len(table)), dtype=np.intp)
    log_odds, base = np.empty((2, len(table)))
    for at, scores in predictor.scores(encoded, has_gaps, priors, budget):
        first = chosen[at] = decide(scores)
        second = against[at] = scores.best_except(first)
        log_odds[at] = scores.log_odds(first, second)
    shares = np.zeros(encoded.shape)
    numbers = model.encoding.unfilled(encoded) if isinstance(model, MixedModel) else encoded
    patterns = Patterns(model, numbers, predictor.relations)
    budget.spend(patterns.work_with_models * has_gaps, FEWER_GAPS)
    for rows, features, marginal, values in patterns.models():
        curvatures = _curvatures_within_columns(marginal, model.encoding, features)
        for start in range(0, len(rows), marginal.kernel.block_rows):
            budget.checkpoint()
            at = rows[block := slice(start, start + marginal.kernel.block_rows)]
            with np.errstate(all="ignore"):
                base[at], parts = contributions(
                    marginal, values[block], chosen[at], against[at], priors, curvatures
                )
            shares[np.ix_(at, features)] = parts
    if isinstance(model, MixedModel):
        evidence = np.log(model.frequencies[chosen] / model.frequencies[against])
        by_outcome = model.scale * model.flags(encoded) * evidence
        np.add.at(shares.T, model.encoding.outcomes.features, by_outcome.T)
    if blend := predictor.blend:
        whole = predictor.completed(encoded) if has_gaps else encoded
        for at in (
            slice(start, start + _BLENDED_ROWS) for start in range(0, len(table), _BLENDED_ROWS)
        ):
            shares[at] = blend.contributions(whole[at], shares[at], chosen[at], against[at])
    if blend or isinstance(model, MixedModel):
        base = log_odds - shares.sum(axis=1)
    check_finite(base, shares)
    note_offsetting_pairs(model, table, shares, chosen, notes)
    if not model.encoding.is_plain:
        shares = np.add.reduceat(shares, model.encoding.starts[:-1], axis=1)
    columns = predictor.labels_at(chosen), predictor.labels_at(against), log_odds, base
    for label, other, odds, midway, row in zip(*(c.tolist() for c in columns), shares, strict=True):
        yield {
            "label": label,
            "against": other,
            "log_odds": odds,
            "base": midway,
            "contributions": row,
        }


def _curvatures_within_columns(model: Model, encoding: Encoding, features: Ints) -> Floats | None:
    """(K, D, D): the precisions between indicators of one column; 0 elsewhere."""
    if model.variant.level is not ScatterLevel.PER_CLASS or not encoding.has_indicators:
        return None
    owners, is_indicator = encoding.owners[features], ~np.isin(features, encoding.numbers)
    within = (owners[:, None] == owners) & is_indicator[:, None] & is_indicator
    return model.factor.precision() * within if len(features) else None


def contributions(
    model: Model,
    rows: Floats,
    chosen: Ints,
    against: Ints,
    priors: Floats,
    curvatures: Floats | None = None,
) -> tuple[Floats, Floats]:
    """The log-odds at each row's starting point (N,), and the features' contributions (N, D)."""
    half_gap = (model.means[chosen] - model.means[against]) / 2
    displacement = rows - model.means[chosen] + half_gap
    constants = model.constants(priors)
    base = constants[chosen] - constants[against]
    if model.variant.shared:
        return model.scale * base, model.scale * displacement * model.factor.solve(2 * half_gap, 0)
    slopes, offsets = np.zeros((2, *rows.shape))
    for sign, classes in ((1, chosen), (-1, against)):
        for k, at in rows_by_code(classes, len(model.classes)):
            # The starting point is at -sign * half_gap from this class's mean.
            slopes[at] -= sign * model.factor.solve(displacement[at] / 2 - sign * half_gap[at], k)
            base[at] -= sign * model.factor.distances(half_gap[at], k) / 2
            if curvatures is not None:
                # What drawing a level at random adds to the log-odds at their mean.
                start = rows[at] - displacement[at]
                offsets[at] -= sign * start * (curvatures[k].diagonal() - start @ curvatures[k]) / 2
    return model.scale * (base + offsets.sum(axis=1)), model.scale * (
        displacement * slopes - offsets
    )
