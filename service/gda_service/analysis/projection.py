"""Fisher's discriminant coordinates: the directions along which the class means differ most."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gda_service.core.model import Model
from gda_service.core.types import Floats


class Projection(NamedTuple):
    centre: Floats  # (D,): the prior-weighted mean of the class means
    scaling: Floats  # (D, min(K - 1, D)), with unit pooled variance along each column
    explained_ratio: Floats

    def coordinates(self, rows: Floats) -> Floats:
        return (rows - self.centre) @ self.scaling


# Each model's last projection, with the weights that it was made with.
_last: WeakKeyDictionary[Model, tuple[Floats, Projection]] = WeakKeyDictionary()


def projection(model: Model, pooling_weights: Floats) -> Projection:
    """As MASS's `lda`. Where classes have their own covariances, their weighted mean is pooled."""
    if (last := _last.get(model)) is not None and np.array_equal(last[0], pooling_weights):
        return last[1]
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
    found = Projection(centre, scaling, shares / (shares.sum() or 1))
    _last[model] = pooling_weights.copy(), found
    return found
