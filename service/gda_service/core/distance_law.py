"""The distribution of a new row's distance from its class, under a regularised covariance.

No exact law is known. This keeps the form of Hotelling's T-squared, and estimates its terms from
the training rows' scatter. With no regularisation it is exactly Hotelling's.
"""

import numpy as np

from gda_service.core.model import Model
from gda_service.core.statistics import Statistics
from gda_service.core.traces import Traces, traces_of
from gda_service.core.types import Floats

LAW_TERMS = 3


def distance_law(
    model: Model, statistics: Statistics, own_weights: Floats, traces: Traces
) -> Floats:
    """(G, 3): a squared distance over the first is about F on the other two degrees of freedom.

    `own_weights`, (G,), is the factor by which each covariance contains its own scatter.
    `traces` are those of `scatter_traces`.
    """
    structure, n_used = model.variant.structure, len(model.used)
    freedom = np.maximum(statistics.sizes - 1, 0)
    if (pooled_freedom := freedom.sum(keepdims=True))[0] < 1:
        return np.tile([n_used, n_used, 1.0], (len(model.covariance), 1))
    # What follows counts rows, not weights.
    unit = statistics.total / statistics.size
    units = np.array([unit]) if model.variant.shared else statistics.unit_weights
    trace, trace_of_square, own_weights = (
        traces.first / units,
        traces.second / units**2,
        own_weights * units,
    )
    if model.variant.shared:
        freedom = pooled_freedom
    elif (thin := freedom < 1).any():
        # A class with no rows to spare is taken to spread as the others do.
        scatter = structure.scatter(statistics.with_features(model.used))
        pooled = np.broadcast_to(np.tensordot(1 / units, scatter, 1), scatter.shape)
        trace, trace_of_square = np.where(
            thin, traces_of(model, pooled, statistics.n_rows.sum()), (trace, trace_of_square)
        )
        freedom, own_weights = np.where(thin, pooled_freedom, freedom), own_weights * ~thin

    learnt = np.zeros_like(trace)
    if structure.has_correlations:
        trace_of_square = trace_of_square - trace**2 / freedom
        # The effective number of dimensions fitted to these rows, whose distances are too small.
        learnt = np.minimum(own_weights * trace, freedom)
    trace = np.where(trace > 1e-100, trace, freedom * n_used)
    dimensions = trace**2 / np.clip(trace_of_square, trace**2 / n_used, trace**2)
    spare = freedom - learnt + 1
    return np.column_stack([trace / spare, dimensions, spare * n_used / np.maximum(learnt, 1)])
