"""Warn of an update whose rows are mostly unlike the model's, as after a change of units."""

import numpy as np

from gda_service.budget import Budget
from gda_service.core.indicators import overall
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.errors import InvalidError, quote
from gda_service.features.recoding import Recoding
from gda_service.learning.accumulate import Totals
from gda_service.prediction.predictor import Predictor
from gda_service.prediction.typicality import USUAL_NOVELTY

JUDGED_ROWS = 100


def novel_rows_note(
    predictor: Predictor, statistics: Statistics, totals: Totals, budget: Budget
) -> list[Note]:
    """`statistics` are the model's. The rows of a new class are expected to be novel."""
    new = totals.statistics
    assert new is not None and totals.reservoir is not None
    if new.encoding.form != predictor.encoding.form:
        return []
    sample = totals.reservoir.sample(new, JUDGED_ROWS)
    is_known = np.array([label in predictor.classes for label in new.classes])
    if not len(rows := np.flatnonzero(is_known[sample.codes])):
        return []
    sample = sample[rows]
    values = sample.values
    if sample.encoding.columns != predictor.encoding.columns:
        values = Recoding(sample.encoding, predictor.encoding).rows(values)
    try:
        typicalities = predictor.typicalities(values, False, predictor.typicality(budget), budget)
    except InvalidError:  # Some are too far out to score.
        typicalities = np.zeros(len(values))
    shares = sample.averaging(new.counts / new.total).shares
    if (share := shares[typicalities < USUAL_NOVELTY].sum()) <= 0.5:
        return []
    message = (
        f"About {share:.0%} of these rows are unlike the earlier ones{_where(statistics, new)}. "
        "Check their units. To undo this update, name this version in /remove."
    )
    return [Note("novel_rows", message)]


@np.errstate(all="ignore")
def _where(old: Statistics, new: Statistics) -> str:
    before, after = overall(old), overall(new)
    shifts = np.abs(after.means - before.means) / before.deviations * (after.shares > 0)
    shifts = np.nan_to_num(shifts)
    if not shifts.max(initial=0) > 1:
        return ""
    column = old.encoding.owners[old.encoding.numbers[shifts.argmax()]]
    return f", most of all in {quote(old.encoding.names[column])}"
