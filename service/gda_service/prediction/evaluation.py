"""Measure a predictor on labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gda_service.budget import Budget
from gda_service.core.types import Floats, Label, Note
from gda_service.errors import InvalidError, listing
from gda_service.prediction.decisions import decision_rule
from gda_service.prediction.predictor import Predictor
from gda_service.prediction.priors import resolve_priors
from gda_service.prediction.tally import Tally
from gda_service.schemas.evaluation import EvaluateOptions
from gda_service.tables.batches import GapFilter
from gda_service.tables.dataset import Dataset, Meter

FEWER_CLASSES = "A confusion matrix has a cell for every pair of classes."


def evaluate(
    predictor: Predictor, dataset: Dataset, options: EvaluateOptions, budget: Budget
) -> dict[str, Any]:
    classes = predictor.classes
    budget.reserve_reply(len(classes) ** 2, FEWER_CLASSES)
    priors, tally = resolve_priors(options.priors, classes), Tally(len(classes))
    decide = decision_rule(classes, options, budget.limits)
    gaps = GapFilter(options.missing, 'Fill them in, or set "missing" to "drop" or "marginalize".')
    meter = Meter(budget, predictor.operations_per_row())
    for batch in gaps.complete(dataset.labelled(meter, predictor.features, classes)):
        if unknown := set(batch.classes).difference(classes):
            raise InvalidError(
                "unknown_class",
                f"The model has no class {listing(sorted(unknown))}; it has {listing(classes)}. "
                "Correct those labels, or teach it the class with an update.",
            )
        truth = batch.codes_in(classes)
        for at, scores in predictor.scores(batch.values, batch.has_gaps, priors, budget):
            weights = None if batch.weights is None else batch.weights[at]
            tally.add(truth[at], decide(scores), scores.log_probability_of(truth[at]), weights)
    notes = gaps.notes(classes)
    right, support, given = tally.confusion.diagonal(), *map(tally.confusion.sum, (1, 0))
    per_class = [
        {
            "label": label,
            "precision": right[k] / given[k] if given[k] else None,
            "recall": right[k] / support[k] if support[k] else None,
            "support": _counts(support[k]),
        }
        for k, label in enumerate(classes)
    ]
    return scope_of(tally, gaps, classes, notes) | results_of(tally) | {"per_class": per_class}


def scope_of(
    tally: Tally, gaps: GapFilter, classes: Sequence[Label], notes: list[Note]
) -> dict[str, Any]:
    return {
        "n_rows": _counts(tally.total),
        "dropped_rows": gaps.n_dropped,
        "classes": classes,
        "notes": notes,
    }


def results_of(tally: Tally) -> dict[str, Any]:
    return {
        "errors": _counts(tally.errors),
        "accuracy": tally.accuracy,
        "log_loss": tally.log_loss,
        "confusion": _counts(tally.confusion),
    }


def _counts(counts: Floats | float) -> object:
    """As integers, unless weights have made them fractional."""
    array = np.asarray(counts)
    if array.max() < 2**53 and (array == array.round()).all():
        array = array.astype(np.int64)
    return array if array.ndim else array.item()
