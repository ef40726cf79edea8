"""A scatter in the units of a model's covariance: the traces of inv(C) W and of its square."""

from typing import NamedTuple

import numpy as np

from gda_service.core.linalg import low_rank_root
from gda_service.core.model import Model
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats

# With this many features to a row, a root of the scatter is much the quicker way.
_WIDE = 4


class Traces(NamedTuple):
    first: Floats  # (G,): the rows' total squared distance
    second: Floats


def scatter_traces(model: Model, statistics: Statistics) -> Traces:
    """Of each covariance with its own class's scatter, or of a shared one with the pooled."""
    statistics = statistics.reduced(model.variant.level).with_features(model.used)
    scatter = model.variant.structure.scatter(statistics)
    if model.variant.shared:
        return traces_of(model, scatter.sum(axis=0, keepdims=True), statistics.n_rows.sum())
    return traces_of(model, scatter, statistics.n_rows.max())


def traces_of(model: Model, scatter: Floats, n_rows: float) -> Traces:
    """`scatter` is shaped like the covariances, and none is of over `n_rows`."""
    structure, n_used = model.variant.structure, len(model.used)
    if not structure.has_correlations:
        whitened = structure.variances(model.factor.precision() * scatter, n_used)
        return Traces(whitened.sum(axis=1), (whitened**2).sum(axis=1))
    if _WIDE * n_rows > n_used:
        whitened = model.factor.precision() @ scatter
        return Traces(np.einsum("gii->g", whitened), np.einsum("gij,gji->g", whitened, whitened))
    roots = (
        model.factor.whiten(low_rank_root(each, int(n_rows)), k) for k, each in enumerate(scatter)
    )
    grams = [root @ root.T for root in roots]
    return Traces(*np.array([(gram.trace(), np.vdot(gram, gram)) for gram in grams]).T)
