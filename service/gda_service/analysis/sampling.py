"""Draw new rows from a model."""

from typing import Any

import numpy as np

from gda_service.analysis.joint_sampling import draw_jointly, draw_outcomes
from gda_service.budget import BYTES_PER_CELL, Budget
from gda_service.core.grouping import rows_by_code
from gda_service.core.model import Model
from gda_service.core.relations import Relations
from gda_service.core.types import Floats, Ints
from gda_service.features.decoding import decoded
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.analysis import SampleRequest
from gda_service.tables.labels import class_positions

_SMALLER_N = 'Ask for a smaller "n".'
_WORKING_COPIES = 4


def draw_rows(predictor: Predictor, request: SampleRequest, budget: Budget) -> dict[str, Any]:
    model, position = predictor.model, None
    longest = max(
        (len(str(v).encode()) for c in model.encoding.columns for v in c.levels), default=0
    )
    cells = (
        len(model.encoding.cell_names) * (1 + longest // BYTES_PER_CELL) + predictor.cells_per_label
    )
    budget.reserve_reply(request.n * cells, _SMALLER_N)
    budget.spend(_operations(model, request.n), _SMALLER_N)
    budget.reserve(_WORKING_COPIES * 8 * request.n * len(model.features))
    if request.label is not None:
        (position,) = class_positions([request.label], model.classes, "label")
    rows, classes = _sample(model, request.n, position, request.seed, predictor.relations)
    return {"features": predictor.features, "rows": rows, "labels": predictor.labels_at(classes)}


def _operations(model: Model, n_rows: int) -> float:
    per_row: int = 2 * model.covariance[0].size + 1000 * len(model.features)
    per_covariance: float = model.covariance[0].size * len(model.used) + 1e6
    if model.encoding.has_indicators:
        per_covariance += (
            30 * len(model.features) ** 2 * len(model.used) * bool(model.variant.level)
        )
        per_covariance += 1e6 * len(model.encoding.outcomes.columns)
    return n_rows * per_row + per_covariance * len(model.covariance)


def _sample(
    model: Model, n_rows: int, position: int | None, seed: int | None, relations: Relations | None
) -> tuple[Floats | list[list[object]], Ints]:
    """Rows and their classes: all at `position`, or drawn by the priors.

    The rows obey `relations`, as all the training rows did. Without those, ignored features are 0.
    """
    generator, n_classes = np.random.default_rng(seed), len(model.classes)
    if position is None:
        classes = generator.choice(n_classes, n_rows, p=model.priors)
    else:
        classes = np.full(n_rows, position)
    outcomes: dict[int, Ints] = {}
    if model.encoding.has_indicators and model.variant.structure.has_correlations:
        used, outcomes = draw_jointly(model, relations, classes, generator)
    else:
        used = generator.standard_normal((n_rows, len(model.used)))
        if model.variant.shared:
            used = model.variant.structure.coloured(model.covariance[0], used)
        else:
            for k, at in rows_by_code(classes, n_classes):
                used[at] = model.variant.structure.coloured(model.covariance[k], used[at])
        for j in model.encoding.outcomes.columns.tolist() if model.frequencies is not None else ():
            outcomes[j] = draw_outcomes(model.frequencies_of(j)[classes], generator)
    rows = np.zeros((n_rows, len(model.features)))
    rows[:, model.used] = used + model.means[classes]
    if relations is not None:
        fixed = np.union1d(model.ignored, relations.constants)
        rows[:, fixed] = relations.centre[fixed]
        rows[:, relations.dependents] -= relations.residuals(rows)
    return rows if model.encoding.is_plain else decoded(model.encoding, rows, outcomes), classes
