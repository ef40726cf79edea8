"""Draw levels, gaps and numbers together, from a full covariance that has indicators.

Each column's outcome is drawn in turn, with chances that are linear in the outcomes before it. That
keeps the covariances, unless a chance falls outside 0 to 1 (Qaqish 2003). The numbers then follow
their Gaussian given all the outcomes.
"""

import numpy as np

from gda_service.core.grouping import rows_by_code
from gda_service.core.model import Model
from gda_service.core.relations import Relations
from gda_service.core.types import Floats, Ints

# Of indicators. A direction with less is fixed by the outcomes before it.
_SMALLEST_VARIANCE = 1e-9


def draw_outcomes(chances: Floats, generator: np.random.Generator) -> Ints:
    """One for each row of (N, outcomes), whose scale does not matter."""
    totals = chances.cumsum(axis=1)
    return np.asarray((totals <= generator.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1))


def draw_jointly(
    model: Model, relations: Relations | None, classes: Ints, generator: np.random.Generator
) -> tuple[Floats, dict[int, Ints]]:
    """Deviations (N, D) from the means of `classes`, and by column each row's outcome."""
    assert model.frequencies is not None
    deviations = np.zeros((len(classes), len(model.used)))
    slices = model.encoding.outcomes_by_column
    drawn = {j: np.empty(len(classes), dtype=np.intp) for j in slices}
    loadings = _loadings(model, relations)
    for group, rows in rows_by_code(classes * (not model.variant.shared), len(model.classes)):
        covariance, shifts = model.covariance[group].copy(), deviations[rows]
        for j, at in slices.items():
            shares = model.frequencies[classes[rows], at]
            expected = shares + shifts @ loadings[at].T
            chances = np.maximum(expected, 0) * (shares > 0) + _SMALLEST_VARIANCE * shares
            drawn[j][rows] = outcomes = draw_outcomes(chances, generator)
            cross = covariance @ loadings[at].T
            variances, axes = np.linalg.eigh(loadings[at] @ cross)
            axes = axes[:, variances > _SMALLEST_VARIANCE] / np.sqrt(
                variances[variances > _SMALLEST_VARIANCE]
            )
            gain = cross @ axes
            shifts += (np.eye(shares.shape[1])[outcomes] - expected) @ axes @ gain.T
            covariance -= gain @ gain.T
        deviations[rows] = shifts + _noise(model, covariance, classes[rows], generator)
    return deviations + _to_measured_means(model, loadings)[classes], drawn


def _loadings(model: Model, relations: Relations | None) -> Floats:
    """(M, D): how each outcome's indicator moves with the features that are used."""
    outcomes = model.encoding.outcomes
    by_feature = np.zeros((len(model.features), len(model.used)))
    by_feature[model.used, np.arange(len(model.used))] = 1
    if relations is not None:
        equations = relations.defining(model.ignored)
        by_feature[equations.dependents] = -model.used_values(equations.coefficients)
    loadings = by_feature[outcomes.features] * ~outcomes.is_complement[:, None]
    assert model.frequencies is not None
    for _, at in outcomes.slices():
        # The outcome that was left out as the reference is 1 less the others.
        is_idle = ~loadings[at].any(axis=1)
        reference = (is_idle * (1 + model.priors @ model.frequencies[:, at])).argmax()
        loadings[at][reference] -= loadings[at].sum(axis=0) * is_idle[reference]
    return np.asarray(loadings)


def _to_measured_means(model: Model, loadings: Floats) -> Floats:
    """(K, D). A pooled covariance has one slope of a number on its gaps, where each class has its
    own, so alone it would pull the measured cells towards the fill."""
    encoding, corrections = model.encoding, np.zeros(model.means.shape)
    slices = encoding.outcomes_by_column
    for feature, _, fill in zip(*encoding.fills, strict=True):
        if feature in model.used:
            at, column = model.used.searchsorted(feature), int(encoding.owners[feature])
            (seen, gaps), of_gap = model.frequencies_of(column).T, loadings[slices[column]][1]
            cross = model.covariance @ of_gap
            slopes = cross[:, at] / np.maximum(cross @ of_gap, _SMALLEST_VARIANCE)
            own_slopes = (fill - model.means[:, at]) / np.where(seen > 0, seen, np.inf)
            corrections[:, at] = gaps * (slopes - own_slopes)
    return corrections


def _noise(
    model: Model, covariance: Floats, classes: Ints, generator: np.random.Generator
) -> Floats:
    """What the outcomes leave unexplained. Only the measured cells had any, so theirs is larger."""
    encoding, noise = model.encoding, np.zeros((len(classes), len(model.used)))
    numbers = np.flatnonzero(np.isin(model.used, encoding.numbers) & (covariance.diagonal() > 0))
    units = np.sqrt(covariance.diagonal()[numbers])
    variances, axes = np.linalg.eigh(covariance[np.ix_(numbers, numbers)] / np.outer(units, units))
    root = units[:, None] * axes * np.sqrt(np.maximum(variances, 0))
    noise[:, numbers] = generator.standard_normal((len(classes), len(numbers))) @ root.T
    for at in np.flatnonzero(np.isin(model.used, encoding.fills.features)).tolist():
        seen = model.frequencies_of(int(encoding.owners[model.used[at]]))[:, 0]
        share = float(seen @ model.priors if model.variant.shared else seen[classes[0]])
        noise[:, at] /= np.sqrt(share or 1)
    return noise
