"""Measure a stored model on labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gda_service.api.http.json_encoding import Rendered, reply_of
from gda_service.core.types import Floats, Label, Note
from gda_service.errors import InvalidError, listing
from gda_service.learning.accumulate import GapFilter
from gda_service.operations.decisions import Scorer
from gda_service.prediction.tally import Tally
from gda_service.schemas.evaluation import EvaluateOptions
from gda_service.store.versions import Version
from gda_service.tables.dataset import read_labelled, row_options
from gda_service.tables.payload import Payload

FEWER_CLASSES = "A confusion matrix has a cell for every pair of classes."


def evaluate(payload: Payload, version: Version) -> Rendered:
    options, model = row_options(payload, EvaluateOptions), version.model
    classes = model.classes
    payload.limits.check_reply(len(classes) ** 2, FEWER_CLASSES)
    scorer, tally = Scorer(version, options, payload.limits), Tally(len(classes))
    gaps = GapFilter(options.missing, 'Fill them in, or set "missing" to "drop" or "marginalize".')
    for batch in gaps.complete(read_labelled(payload, options, model.features, classes)):
        if unknown := set(batch.classes).difference(classes):
            raise InvalidError(
                "unknown_class",
                f"The model has no class {listing(sorted(unknown))}; it has {listing(classes)}. "
                "Correct those labels, or teach it the class with an update.",
            )
        truth = batch.codes_in(classes)
        for at, scores in scorer.blocks(batch.values, batch.has_gaps):
            weights = None if batch.weights is None else batch.weights[at]
            tally.add(
                truth[at], scorer.decide(scores), scores.log_probability_of(truth[at]), weights
            )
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
    scope = scope_of(tally, gaps, classes, notes)
    return reply_of(version, gaps.n_rows, **scope, **results_of(tally), per_class=per_class)


def scope_of(
    tally: Tally, gaps: GapFilter, classes: Sequence[Label], notes: list[Note]
) -> dict[str, Any]:
    return {
        "n_rows": _counts(tally.total),
        "dropped_rows": gaps.n_dropped,
        "classes": classes,
        "notes": [note._asdict() for note in notes],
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
