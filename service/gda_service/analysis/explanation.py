"""Each feature's share of the log-odds of one class over another.

The log-odds f is at most quadratic. Start from the point midway between the two classes' means, and
move the features to the row's values one at a time: a feature's contribution is the change that its
move makes, averaged over all orders of moving (its Shapley value). For a quadratic that is exactly
its displacement times the slope of f halfway along. So the contributions add up to
f(row) - f(start), and depend on neither the columns' order nor their units.
"""

import numpy as np

from gda_service.core.grouping import rows_by_code
from gda_service.core.model import Model
from gda_service.core.types import Floats, Ints


def contributions(
    model: Model, rows: Floats, chosen: Ints, against: Ints, priors: Floats
) -> tuple[Floats, Floats]:
    """The log-odds at each row's starting point (N,), and the features' contributions (N, D)."""
    half_gap = (model.means[chosen] - model.means[against]) / 2
    displacement = rows - model.means[chosen] + half_gap
    constants = np.log(priors) - model.factor.log_determinants / 2
    base = constants[chosen] - constants[against]
    if model.variant.shared:
        return base, displacement * model.factor.solve(2 * half_gap, 0)
    slopes = np.zeros_like(rows)
    for sign, classes in ((1, chosen), (-1, against)):
        for k, at in rows_by_code(classes, len(model.classes)):
            # The starting point is at -sign * half_gap from this class's mean.
            slopes[at] -= sign * model.factor.solve(displacement[at] / 2 - sign * half_gap[at], k)
            base[at] -= sign * model.factor.distances(half_gap[at], k) / 2
    return base, displacement * slopes
