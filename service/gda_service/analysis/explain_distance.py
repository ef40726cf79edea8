"""How far a row's squared distance from its class would fall without each column.

With z the row's whitened deviation, the distance is z'z. Integrating some features out removes
from z whatever lies in the span of their columns of the whitening matrix. So a reading counts for
being out of step with the others, even if it is ordinary on its own.
"""

from collections.abc import Iterator

import numpy as np

from gda_service.budget import FEWER_GAPS, Budget
from gda_service.core.gaps import Patterns
from gda_service.core.grouping import rows_by_code
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.relations import UNBROKEN
from gda_service.core.types import Floats, Ints
from gda_service.prediction.predictor import Predictor


def distance_items(
    predictor: Predictor, encoded: Floats, classes: Ints, typicalities: Floats, budget: Budget
) -> Iterator[dict[str, object]]:
    """`classes` has the position of each row's most probable one."""
    model, encoding = predictor.model, predictor.encoding
    distances, shares = np.zeros(len(encoded)), np.zeros((len(encoded), len(encoding.names)))
    numbers = encoding.unfilled(encoded) if isinstance(model, MixedModel) else encoded
    patterns = Patterns(model, numbers, predictor.relations)
    budget.spend(patterns.work_with_models, FEWER_GAPS)
    for rows, features, marginal, values in patterns.models():
        for k, at in rows_by_code(classes[rows], len(model.classes)) if len(features) else ():
            budget.checkpoint()
            whitened = marginal.factor.whiten(values[at] - marginal.means[k], k)
            distances[rows[at]] = np.vecdot(whitened, whitened)
            columns, falls = _falls(marginal, k, whitened, encoding.owners[features])
            shares[np.ix_(rows[at], columns)] = falls
    if isinstance(model, MixedModel):
        deviances = 2 * (model.log_commonest() - np.log(model.frequencies))[classes]
        deviances *= model.flags(encoded)
        outcomes = encoding.outcomes
        shares[:, outcomes.columns] += np.add.reduceat(deviances, outcomes.starts, axis=1)
        distances += deviances.sum(axis=1)
    broken = predictor.typicality(budget).broken_rules(encoded).tolist()
    numbers_of_rows = (
        each.tolist() for each in (predictor.labels_at(classes), typicalities, distances)
    )
    for label, typicality, distance, row, feature in zip(
        *numbers_of_rows, shares, broken, strict=True
    ):
        yield {
            "label": label,
            "typicality": typicality,
            "squared_distance": distance,
            "contributions": row,
            "broken_rule": None
            if feature == UNBROKEN
            else encoding.names[encoding.owners[feature]],
        }


def _falls(model: Model, k: int, whitened: Floats, owners: Ints) -> tuple[Ints, Floats]:
    """The columns that own the features, and (N, columns): the fall without each."""
    columns, column_of, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    falls = np.zeros((len(whitened), len(columns)))
    if not model.variant.structure.has_correlations or len(columns) == 1:
        np.add.at(falls.T, column_of, whitened.T**2)
        return columns, falls
    whitening = model.factor.whitening[0 if model.variant.shared else k]
    falls[:, column_of] = (whitened @ (whitening / np.linalg.norm(whitening, axis=0))) ** 2
    for column in np.flatnonzero(sizes > 1).tolist():
        span, _ = np.linalg.qr(whitening[:, column_of == column])
        falls[:, column] = ((whitened @ span) ** 2).sum(axis=1)
    return columns, falls
