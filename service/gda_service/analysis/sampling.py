"""Draw new rows from a model."""

from typing import Any

import numpy as np

from gda_service.budget import Budget
from gda_service.core.grouping import rows_by_code
from gda_service.core.model import Model
from gda_service.core.relations import Relations
from gda_service.core.types import Floats, Ints
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.analysis import SampleRequest
from gda_service.tables.labels import class_positions

_SMALLER_N = 'Ask for a smaller "n".'


def draw_rows(predictor: Predictor, request: SampleRequest, budget: Budget) -> dict[str, Any]:
    model, position = predictor.model, None
    budget.reserve_reply(request.n * (len(model.features) + predictor.cells_per_label), _SMALLER_N)
    budget.spend(_operations(model, request.n), _SMALLER_N)
    if request.label is not None:
        (position,) = class_positions([request.label], model.classes, "label")
    rows, classes = _sample(model, request.n, position, request.seed, predictor.relations)
    return {"features": model.features, "rows": rows, "labels": predictor.labels_at(classes)}


def _operations(model: Model, n_rows: int) -> float:
    per_row: int = 2 * model.covariance[0].size + 1000 * len(model.features)
    return n_rows * per_row + model.covariance.size * len(model.used) + 1e6 * len(model.covariance)


def _sample(
    model: Model, n_rows: int, position: int | None, seed: int | None, relations: Relations | None
) -> tuple[Floats, Ints]:
    """Rows (N, all features) and their classes: all at `position`, or drawn by the priors.

    The rows obey `relations`, as all the training rows did. Without those, ignored features are 0.
    """
    generator, n_classes = np.random.default_rng(seed), len(model.classes)
    if position is None:
        classes = generator.choice(n_classes, n_rows, p=model.priors)
    else:
        classes = np.full(n_rows, position)
    used = generator.standard_normal((n_rows, len(model.used)))
    if model.variant.shared:
        used = model.variant.structure.coloured(model.covariance[0], used)
    else:
        for k, at in rows_by_code(classes, n_classes):
            used[at] = model.variant.structure.coloured(model.covariance[k], used[at])
    rows = np.zeros((n_rows, len(model.features)))
    rows[:, model.used] = used + model.means[classes]
    if relations is not None:
        fixed = np.union1d(model.ignored, relations.constants)
        rows[:, fixed] = relations.centre[fixed]
        rows[:, relations.dependents] -= relations.residuals(rows)
    return rows, classes
