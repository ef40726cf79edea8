"""Explain rows: their class, or their distance from it."""

from typing import Any

import numpy as np

from gda_service.analysis.checks import require_two_classes
from gda_service.analysis.explain_distance import distance_items
from gda_service.analysis.explain_odds import odds_items
from gda_service.budget import Budget
from gda_service.core.scores import Scores
from gda_service.core.types import Note
from gda_service.features.unseen import UnseenLevels
from gda_service.prediction.outputs import collect
from gda_service.prediction.predictor import Predictor
from gda_service.prediction.priors import resolve_priors
from gda_service.schemas.analysis import ExplainOptions
from gda_service.tables.dataset import Dataset, Meter

# The names and labels of one explained row are about as long as this many numbers.
_CELLS_PER_ITEM = 6
# Making that item in Python, in floating-point operations.
_OPERATIONS_PER_ITEM = 20_000


def explain(
    predictor: Predictor, dataset: Dataset, options: ExplainOptions, budget: Budget
) -> dict[str, Any]:
    model, novelty = predictor.model, predictor.novelty(options)
    is_of_odds = options.of == "log_odds" if options.of else len(model.classes) > 1
    if is_of_odds:
        require_two_classes(model, "The log-odds set one class against another")
    priors = resolve_priors(options.priors, model.classes)
    priors = model.priors if priors is None else priors
    decide = predictor.decision(options, budget.limits)
    law = predictor.typicality(budget) if novelty or not is_of_odds else None
    operations = predictor.operations_per_row(with_typicality=bool(law))
    operations += _OPERATIONS_PER_ITEM + 12 * model.covariance[0].size
    operations += predictor.blend.operations_per_explanation if predictor.blend else 0
    cells = len(predictor.features) + _CELLS_PER_ITEM * predictor.cells_per_label
    tables = dataset.tables(Meter(budget, operations, cells), model.encoding)
    items: list[dict[str, object]] = []
    ids: list[object] = []
    novel: list[bool] = []
    offsetting, unseen = dict[frozenset[int], Note](), UnseenLevels()
    for table, values in predictor.read(tables, unseen, options.missing):
        budget.reserve(7 * values.nbytes)
        if law:
            blocks = predictor.scores(values, table.may_lack_values, priors, budget)
            (best,) = collect(blocks, [Scores.best], len(table))
            typicalities = predictor.typicalities(values, table.may_lack_values, law, budget, best)
            novel += np.less(typicalities, novelty).tolist() if novelty else ()
        if is_of_odds:
            items += odds_items(predictor, table, values, priors, decide, offsetting, budget)
        else:
            items += distance_items(predictor, values, best, typicalities, budget)
        ids += table.ids or ()
    notes = [*unseen.notes(), *offsetting.values(), *(law.notes() if law else ())]
    optional = {"novel": novel, "ids": ids, "notes": notes}
    return {"features": predictor.features, "items": items} | {
        name: value for name, value in optional.items() if value
    }
