"""Fisher's discriminant coordinates: the directions along which the class means differ most."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gda_service.analysis.checks import check_finite, require_two_classes
from gda_service.budget import Budget
from gda_service.core.model import Model
from gda_service.core.types import Floats
from gda_service.errors import InvalidError, listing, quote
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.rows import ColumnOptions
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.table import Table


class Projection(NamedTuple):
    centre: Floats  # (D,): the prior-weighted mean of the class means
    scaling: Floats  # (D, min(K - 1, D)), with unit pooled variance along each column
    explained_ratio: Floats

    def coordinates(self, rows: Floats) -> Floats:
        return np.asarray((rows - self.centre) @ self.scaling)


# A predictor never changes, so its axes are found once.
_known: WeakKeyDictionary[Predictor, Projection] = WeakKeyDictionary()


def project(
    predictor: Predictor, dataset: Dataset, options: ColumnOptions, budget: Budget
) -> dict[str, Any]:
    model, axes, parts = predictor.model, fisher_projection(predictor, budget), []
    ids: list[object] = []
    budget.reserve_reply(axes.scaling.size, "The axes have a cell for each feature and class.")
    meter = Meter(budget, 2 * axes.scaling.size, axes.scaling.shape[1])
    for table in dataset.tables(meter, model.encoding):
        _refuse_unmeasured(predictor, table)
        for piece in table.pieces(len(model.features)):
            values = predictor.encoder.encode(piece.values)
            with np.errstate(all="ignore"):
                parts.append(axes.coordinates(model.used_values(values)))
        ids += table.ids or ()
    check_finite(*parts)
    fields = {"features": model.used_features, "coordinates": np.concatenate(parts)}
    return fields | axes._asdict() | ({"ids": ids} if ids else {})


def _refuse_unmeasured(predictor: Predictor, table: Table) -> None:
    if table.has_gaps and (gaps := table.unlearned_gaps()).any():
        raise table.gap_error(gaps, table.features, "Fill them in.")
    for j, levels in table.new_levels.items():
        if not predictor.encoding.columns[j].is_pooled:
            raise InvalidError(
                "unseen_level",
                f"{quote(predictor.features[j])} has {listing(levels, 5)}, which the model never "
                "saw, so those rows have no place. Correct them, or teach it with an update.",
            )


def fisher_projection(predictor: Predictor, budget: Budget) -> Projection:
    if (known := _known.get(predictor)) is not None:
        return known
    model, weights, spec = predictor.model, predictor.model.priors, predictor.spec
    require_two_classes(model, "Fisher's coordinates separate classes")
    if len(model.used) == 0:
        raise InvalidError(
            "no_features",
            'The model has no Gaussian feature, so it has no axes. For categories, fit an "lda".',
        )
    if spec and predictor.sizes is not None:
        # Weighted by their divisors, the classes' covariances add up to the pooled one.
        counts = np.array(predictor.description.counts, dtype=np.float64)
        divisors = spec.divisors_for(counts, predictor.sizes)
        weights = divisors if divisors.any() else weights
    budget.reserve(6 * model.means.nbytes + 4 * model.covariance[0].nbytes)
    return _known.setdefault(predictor, projection(model, weights))


def projection(model: Model, pooling_weights: Floats) -> Projection:
    """As MASS's `lda`. Where classes have their own covariances, their weighted mean is pooled."""
    n_classes, n_features = model.means.shape
    factor = model.factor
    if not model.variant.shared:
        pooled = np.tensordot(pooling_weights / pooling_weights.sum(), model.covariance, 1)
        factor = model.variant.structure.factor(pooled[None], n_features)
    centre = model.means[0] + model.priors @ (model.means - model.means[0])
    whitened = factor.whiten(model.means - centre, 0)
    _, spreads, axes = np.linalg.svd(np.sqrt(model.priors)[:, None] * whitened, full_matrices=False)
    spreads, axes = spreads[: n_classes - 1], axes[: n_classes - 1]
    # An axis has no sign of its own: put the last class on its positive side.
    axes *= np.where(axes @ whitened[-1] < 0, -1, 1)[:, None]
    shares = (spreads / (spreads.max() or 1)) ** 2
    scaling = np.ascontiguousarray(factor.pull_back(axes, 0).T)
    return Projection(centre, scaling, shares / (shares.sum() or 1))
