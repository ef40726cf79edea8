"""The distribution of a new row's distance from its class, under a regularised covariance.

No exact law is known. This keeps the form of Hotelling's T-squared, and estimates its terms from
the training rows' scatter. With no regularisation it is exactly Hotelling's.
"""

import numpy as np

from gda_service.core.model import Model
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats

LAW_TERMS = 3


def distance_law(
    model: Model, statistics: Statistics, own_weights: Floats, precision: Floats
) -> Floats:
    """(G, 3): a squared distance over the first is about F on the other two degrees of freedom.

    `own_weights`, (G,), is the factor by which each covariance contains its own scatter.
    """
    structure, n_used = model.variant.structure, len(model.used)
    scatter = structure.scatter(statistics.with_features(model.used))
    freedom = np.maximum(statistics.sizes - 1, 0)
    # What follows counts rows, not weights.
    unit = statistics.total / statistics.size
    units = np.array([unit]) if model.variant.shared else statistics.unit_weights
    scatter, own_weights = scatter / structure.per_matrix(units), own_weights * units
    pooled, pooled_freedom = scatter.sum(axis=0, keepdims=True), freedom.sum(keepdims=True)
    if pooled_freedom[0] < 1:
        return np.tile([n_used, n_used, 1.0], (len(model.covariance), 1))
    if model.variant.shared:
        scatter, freedom = pooled, pooled_freedom
    else:
        # A class with no rows to spare is taken to spread as the others do.
        thin = freedom < 1
        scatter = np.where(structure.per_matrix(thin), pooled, scatter)
        freedom, own_weights = np.where(thin, pooled_freedom, freedom), own_weights * ~thin

    # The scatter in the covariance's own units: its trace is the rows' total squared distance.
    if structure.has_correlations:
        whitened = precision @ scatter
        trace = np.einsum("gii->g", whitened)
        trace_of_square = np.einsum("gij,gji->g", whitened, whitened) - trace**2 / freedom
        # The effective number of dimensions fitted to these rows, whose distances are too small.
        learnt = np.minimum(own_weights * trace, freedom)
    else:
        whitened = structure.variances(precision * scatter, n_used)
        trace, trace_of_square = whitened.sum(axis=1), (whitened**2).sum(axis=1)
        learnt = np.zeros_like(trace)
    trace = np.where(trace > 1e-100, trace, freedom * n_used)
    dimensions = trace**2 / np.clip(trace_of_square, trace**2 / n_used, trace**2)
    spare = freedom - learnt + 1
    return np.column_stack([trace / spare, dimensions, spare * n_used / np.maximum(learnt, 1)])
