"""Draw new rows from a model."""

import numpy as np

from gda_service.core.grouping import rows_by_code
from gda_service.core.linalg import inverse_cholesky
from gda_service.core.model import Model
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Ints


def sample(
    model: Model, n_rows: int, position: int | None, seed: int | None, statistics: Statistics | None
) -> tuple[Floats, Ints]:
    """Rows (N, all features) and their classes: all at `position`, or drawn by the priors.

    `statistics` give ignored features the values that they would have; without them those are 0.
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
    if statistics is not None:
        rows[:, model.ignored] = statistics.means[classes][:, model.ignored]
        if len(statistics.scatter) and len(model.used):
            rows[:, model.ignored] += used @ _relations(model, statistics)
    return rows, classes


def _relations(model: Model, statistics: Statistics) -> Floats:
    """Each ignored feature as a combination of the used ones; all zero for a constant."""
    offsets = statistics.mean_offsets()
    within = statistics.scatter.sum(axis=0)
    if not within[model.ignored].any() and not offsets[:, model.ignored].any():
        return np.zeros((len(model.used), len(model.ignored)))
    total = within + (statistics.counts * offsets.T) @ offsets
    block = total[np.ix_(model.used, model.used)]
    # The ridge is below rounding unless the used features are themselves all but dependent.
    whitening = inverse_cholesky(block + np.diag(1e-12 * block.diagonal()))
    return np.asarray(whitening.T @ (whitening @ total[np.ix_(model.used, model.ignored)]))
