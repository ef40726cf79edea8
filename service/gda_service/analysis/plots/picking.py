"""Find a row that lands on a point of a plot, and that the model classifies as the point is shaded.

The shading is the model's marginal on the axes. Many rows land on each point, and the whole model
need not agree with the marginal about all of them, least of all about the most central one.
"""

from typing import Any

import numpy as np

from gda_service.analysis.plots.plot import choose_subject
from gda_service.analysis.plots.section import central_row, with_dependents
from gda_service.analysis.plots.views import View
from gda_service.budget import FEWER_ROWS, Budget
from gda_service.core.model import Model
from gda_service.core.scores import Scores
from gda_service.core.types import Floats
from gda_service.errors import Cause
from gda_service.features.decoding import decoded
from gda_service.prediction.outputs import collect
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.plots import PlotRowOptions
from gda_service.schemas.validation import invalid

_BLENDS, _DRAWS = 33, 95
# In probability: a drawn row must match the shading this much better than a blend of the means.
_HANDICAP = 0.5


def pick_row(predictor: Predictor, options: PlotRowOptions, budget: Budget) -> dict[str, Any]:
    model, encoding = predictor.model, predictor.encoding
    subject = choose_subject(predictor, "", options, budget)
    view, at = subject.view, np.array([options.at])
    if not isinstance(view, View) or len(view.steps) != len(options.at):
        raise invalid(
            [Cause(("at",), "needs one number for each of the plot's axes; bars have none")]
        )
    if subject.section:
        rows = _rounded(model, subject.section.rows(view, at))
    elif encoding.is_plain and len(view.columns) == len(options.at):
        # With only the features that are drawn, the model's answer is the marginal's.
        rows = np.full((1, len(model.features)), np.nan)
        rows[:, view.columns] = view.origin + at @ view.steps
        rows = _rounded(model, rows)
    else:
        budget.reserve(12 * 8 * (_BLENDS + _DRAWS) * len(model.features))
        budget.spend(2 * (_BLENDS + _DRAWS) * predictor.operations_per_row(), FEWER_ROWS)
        rows = _best_match(predictor, view, at, budget)
    rows = with_dependents(rows, model, predictor.relations)
    flags = encoding.outcomes.of(rows) if encoding.has_indicators else rows
    outcomes = {j: flags[:, span].argmax(axis=1) for j, span in encoding.outcomes.slices()}
    return {"row": dict(zip(encoding.names, decoded(encoding, rows, outcomes)[0], strict=True))}


def _best_match(predictor: Predictor, view: View, at: Floats, budget: Budget) -> Floats:
    model, decide = predictor.model, predictor.stored_decision
    ((_, shading),) = view.model.score(at)
    k = int(decide(shading)[0])
    rows = _candidates(predictor, k, int(shading.best_except(k)[0]))
    # Far from every class, a row that only comes near the point may be all that agrees.
    rows = _rounded(model, np.vstack([_landed(rows.copy(), model, view, k, at), rows]))
    blocks = predictor.scores(
        with_dependents(rows, model, predictor.relations), False, None, budget
    )
    best, probabilities = collect(blocks, [decide, Scores.probabilities], len(rows))
    costs = np.abs(probabilities[:, k] - shading.probabilities()[0, k]).round(2)
    costs[_BLENDS:] += _HANDICAP
    # Levels alone may be unable to reach the point.
    costs += view.model.factor.distances(view.coordinates(rows[:, view.columns]) - at, k).round(2)
    return np.asarray(rows[np.lexsort((costs, best != k))[:1]])


def _candidates(predictor: Predictor, k: int, rival: int) -> Floats:
    """Blends of two classes' means with the commonest levels of `k`, then rows drawn from it."""
    model, generator = predictor.model, np.random.default_rng(0)
    rows = np.tile(central_row(model, predictor.relations), (_BLENDS + _DRAWS, 1))
    noise = generator.standard_normal((_DRAWS, len(model.used)))
    drawn = model.variant.structure.coloured(model.covariance[k % len(model.covariance)], noise)
    blends = np.linspace(model.means[k], model.means[rival], _BLENDS)
    rows[:, model.used] = np.vstack([blends, model.means[k] + drawn])
    outcomes = model.encoding.outcomes
    for j, span in outcomes.slices():
        # The Gumbel trick draws by frequency. A number is always measured, so that it can be moved.
        frequencies: Floats = model.frequencies_of(j)[k].clip(min=1e-300)
        lots = np.tile(np.log(frequencies), (len(rows), 1))
        lots[_BLENDS:] += generator.gumbel(size=lots[_BLENDS:].shape)
        outcomes.write(rows, span, lots.argmax(axis=1) * (not model.encoding.columns[j].size))
    return rows


def _landed(rows: Floats, model: Model, view: View, k: int, at: Floats) -> Floats:
    """With their numbers moved to the point, in the way that is likeliest within class `k`."""
    weights = np.zeros((len(model.features), len(view.steps)))
    weights[view.columns] = view.weights
    is_number = np.isin(model.used, model.encoding.numbers)[:, None]
    weights, structure = weights[model.used] * is_number, model.variant.structure
    covariance = model.covariance[[k % len(model.covariance)]]
    if structure.has_correlations:
        pulled = covariance[0] @ weights * is_number
    else:
        pulled = structure.variances(covariance, len(weights)).T * weights
    # In each axis's own units, which may be of very different sizes.
    variances: Floats = np.vecdot(weights.T, pulled.T)
    units = np.sqrt(variances.clip(min=1e-300))
    steps = np.linalg.pinv(weights.T @ pulled / units / units[:, None]) @ (pulled / units).T
    rows[:, model.used] += (at - view.coordinates(rows[:, view.columns])) / units @ steps
    return rows


def _rounded(model: Model, rows: Floats) -> Floats:
    """To about a thousandth of each number's least deviation, so that people can read them."""
    variances = model.variant.structure.variances(model.covariance, len(model.used)).min(axis=0)
    for j, variance in zip(model.used.tolist(), variances.tolist(), strict=True):
        rows[:, j] = rows[:, j].round(max(3 - int(np.floor(np.log10(variance) / 2)), 0))
    return rows
