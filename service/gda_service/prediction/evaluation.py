"""Measure a predictor on labelled rows."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from gda_service.budget import Budget
from gda_service.core.types import Floats, Label, Note
from gda_service.errors import InvalidError, listing
from gda_service.features.unseen import UnseenLevels
from gda_service.prediction.curves import CELLS_PER_CLASS, curves_of
from gda_service.prediction.predictor import Predictor
from gda_service.prediction.priors import resolve_priors
from gda_service.prediction.ranking import Ranking
from gda_service.prediction.tally import OPERATIONS_PER_CELL, RowResults, Tally
from gda_service.schemas.evaluation import EvaluateOptions
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.gap_filter import GapFilter

FEWER_CLASSES = "A confusion matrix has a cell for every pair of classes."
_OF_RANKS = "auc", "average_precision"


def evaluate(
    predictor: Predictor, dataset: Dataset, options: EvaluateOptions, budget: Budget
) -> dict[str, Any]:
    classes = predictor.classes
    with_curves = "curves" in (options.include or ())
    cells = len(classes) * (len(classes) + with_curves * CELLS_PER_CLASS)
    budget.reserve_reply(cells, FEWER_CLASSES + ' Or leave out "curves".' * with_curves)
    priors, tally = resolve_priors(options.priors, classes), Tally(len(classes))
    decide = predictor.decision(options, budget.limits)
    gaps = GapFilter(options.missing, 'Fill them in, or set "missing" to "drop" or "marginalize".')
    meter = Meter(budget, predictor.operations_per_row() + OPERATIONS_PER_CELL * len(classes))
    unseen = UnseenLevels()
    read = dataset.labelled(meter, predictor.encoding, classes)
    tables = gaps.complete(read, drops_unlabelled=dataset.drops_unlabelled, as_learned=True)
    for table, values in predictor.read(tables, unseen, options.missing):
        assert table.labels is not None
        if unknown := set(table.labels.present).difference(classes):
            raise InvalidError(
                "unknown_class",
                f"The model has no class {listing(sorted(unknown))}; it has {listing(classes)}. "
                "Correct those labels, or teach it the class with an update.",
            )
        truth = table.labels.codes_in(classes)
        budget.reserve(Tally.working_bytes(len(classes), dataset.n_read * len(classes)))
        for at, scores in predictor.scores(values, table.may_lack_values, priors, budget):
            weights = None if table.weights is None else table.weights[at]
            tally.add(truth[at], decide(scores), RowResults.of(scores, truth[at]), weights)
    notes = gaps.notes(classes) + unseen.notes()
    right, support, given = tally.confusion.diagonal(), tally.support, tally.confusion.sum(axis=0)
    ranked = [_ranking_results(ranking, with_curves) for ranking in tally.rankings()]
    per_class = [
        {
            "label": label,
            "precision": right[k] / given[k] if given[k] else None,
            "recall": right[k] / support[k] if support[k] else None,
            "support": _counts(support[k]),
            **ranked[k],
        }
        for k, label in enumerate(classes)
    ]
    results = results_of(tally, ranked)
    return scope_of(tally, gaps, classes, notes) | results | {"per_class": per_class}


def scope_of(
    tally: Tally, gaps: GapFilter, classes: Sequence[Label], notes: list[Note]
) -> dict[str, Any]:
    shares = tally.support[tally.support > 0] / tally.total
    return {
        "n_rows": _counts(tally.total),
        "baseline_accuracy": float(shares.max()),
        "baseline_log_loss": float(shares @ np.log(1 / shares)),
        "dropped_rows": gaps.n_dropped,
        "classes": classes,
        "notes": notes,
    }


def results_of(tally: Tally, ranked: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    """`ranked` has each class's results, if those are at hand."""
    ranked = [
        each
        for each in ranked or map(_ranking_results, tally.rankings())
        if each["auc"] is not None
    ]
    return {
        "errors": _counts(tally.errors),
        "accuracy": tally.accuracy,
        "balanced_accuracy": tally.balanced_accuracy,
        "log_loss": tally.log_loss,
        "brier": tally.brier,
        **{name: fmean(each[name] for each in ranked) if ranked else None for name in _OF_RANKS},
        "confusion": _counts(tally.confusion),
    }


def _ranking_results(ranking: Ranking, with_curves: bool = False) -> dict[str, Any]:
    if not ranking.has_both:
        return dict.fromkeys(_OF_RANKS)
    results = {"auc": ranking.auc(), "average_precision": ranking.average_precision()}
    return results | ({"curves": curves_of(ranking)} if with_curves else {})


def _counts(counts: Floats | float) -> object:
    """As integers, unless weights have made them fractional."""
    array = np.asarray(counts)
    if array.max() < 2**53 and (array == array.round()).all():
        array = array.astype(np.int64)
    return array if array.ndim else array.item()
