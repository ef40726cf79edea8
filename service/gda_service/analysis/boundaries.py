"""The surface on which two classes are equally probable: its equation, and its shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gda_service.analysis.checks import check_finite, refuse_flexible
from gda_service.budget import Budget
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.types import Floats, Ints
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.analysis import BoundaryOptions
from gda_service.tables.labels import class_positions

_CELLS_PER_PAGE = 1_000_000
_WORKING_COPIES = 8
_ROUNDING = 1e-12
# The names in one, two, and more dimensions.
_NAMES = {
    "flat": ("point", "line", "plane"),
    "round": ("two_points", "circle", "sphere"),
    "closed": ("two_points", "ellipse", "ellipsoid"),
    "parabolic": ("", "parabola", "paraboloid"),
    "hyperbolic": ("", "hyperbola", "hyperboloid"),
    "crossing": ("", "crossing_lines", "cone"),
    "parallel": ("", "parallel_lines", "parallel_planes"),
    "cylindrical": ("", "", "cylinder"),
    "touching": ("touching",) * 3,
    "none": ("none",) * 3,
    "everywhere": ("everywhere",) * 3,
}


@dataclass(frozen=True)
class Boundary:
    """x'Qx + l'x + c is the log-odds of the second class over the first."""

    quadratic: Floats | None
    linear: Floats
    constant: float
    shape: str
    thresholds: list[float] | None


def list_boundaries(
    predictor: Predictor, options: BoundaryOptions, budget: Budget
) -> dict[str, Any]:
    """One page of the pairs of classes."""
    refuse_flexible(predictor, "equation for its boundaries", "/plot to see them, or /explain")
    model, after = predictor.model, None
    n_pairs, cells = _page_size(model, options)
    remedy = "A quadratic boundary has a cell for every pair of features; use /parameters."
    budget.reserve_reply(n_pairs * cells, remedy)
    if options.classes:
        first, second = class_positions(options.classes, model.classes, "classes")
        pairs = [(first, second)]
    else:
        end = options.after + n_pairs
        pairs = list(_pairs(len(model.classes), options.after, end))
        after = str(end) if end < math.comb(len(model.classes), 2) else None
    items = []
    for pair in pairs:
        budget.reserve(_WORKING_COPIES * 8 * cells)
        items.append(describe_boundary(model, *pair))
    return {
        "features": [model.features[j] for j in _variables(model)],
        "items": items,
        "next": after,
    }


def describe_boundary(model: Model, first: int, second: int) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        found = boundary(model, first, second)
        if isinstance(model, MixedModel):
            found = _with_outcomes(found, model, first, second)
    check_finite(found.linear, np.array([found.constant, *(found.thresholds or ())]))
    return {"classes": [model.classes[first], model.classes[second]], **vars(found)}


def _variables(model: Model) -> Ints:
    is_mixed = isinstance(model, MixedModel)
    return np.union1d(model.used, model.encoding.outcomes.features) if is_mixed else model.used


def _with_outcomes(gaussian: Boundary, model: MixedModel, first: int, second: int) -> Boundary:
    """Add a term for each level and gap. A gap's also cancels what its fill adds as a number."""
    encoding, (_, _, _, features, is_complement) = model.encoding, model.encoding.outcomes
    ratios = model.scale * np.log(model.frequencies[second] / model.frequencies[first])
    linear = np.zeros(len(model.features))
    linear[model.used] = gaussian.linear
    np.add.at(linear, features, np.where(is_complement, -ratios, ratios))
    filled, indicators, fills = (
        each[np.isin(encoding.fills.features, model.used)] for each in encoding.fills
    )
    at, pair = model.used.searchsorted(filled), np.array([first, second])
    variances = model.variant.structure.variances(model.covariance, len(model.used))
    variances = variances[pair * (not model.variant.shared)][:, at]
    deviances = np.log(variances) + (fills - model.means[pair][:, at]) ** 2 / variances
    np.add.at(linear, indicators, model.scale * (deviances[1] - deviances[0]) / 2)
    variables, quadratic = _variables(model), None
    if gaussian.quadratic is not None:
        quadratic, at = np.zeros((len(variables),) * 2), variables.searchsorted(model.used)
        quadratic[np.ix_(at, at)] = gaussian.quadratic
    shape = _NAMES["flat" if quadratic is None else "parabolic"][min(len(variables), 3) - 1]
    constant = gaussian.constant + float(ratios[is_complement].sum())
    return Boundary(quadratic, linear[variables], constant, shape, None)


def _pairs(n_classes: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A slice of all the pairs, without going through those before it."""
    for first in range(n_classes):
        seconds = range(first + 1, n_classes)
        yield from ((first, second) for second in seconds[max(start, 0) : max(end, 0)])
        start, end = start - len(seconds), end - len(seconds)


def _page_size(model: Model, options: BoundaryOptions) -> tuple[int, int]:
    """How many boundaries a page can have, and the cells in each."""
    n_features = len(_variables(model))
    cells = n_features * (1 if model.variant.shared else n_features + 1) + 8
    n_pairs = 1 if options.classes else math.comb(len(model.classes), 2)
    return min(options.limit, n_pairs, max(_CELLS_PER_PAGE // cells, 1)), cells


def boundary(model: Model, first: int, second: int) -> Boundary:
    factor, n_features = model.factor, len(model.used)
    constants = model.constants(model.priors)
    lead = float(constants[second] - constants[first])
    if n_features == 0:
        return Boundary(
            None, np.empty(0), model.scale * lead, "none" if lead else "everywhere", None
        )
    means = model.means[[first, second]]
    curvatures, slopes, height = _canonical_form(model, first, second, lead)

    quadratic = None
    if curvatures.any():
        precisions = model.variant.structure.dense(factor.precision([first, second]), n_features)
        quadratic = model.scale * (precisions[0] - precisions[1]) / 2
        pulls = factor.solve(means[:1], first)[0], factor.solve(means[1:], second)[0]
        linear = pulls[1] - pulls[0]
        constant = lead + (pulls[0] @ means[0] - pulls[1] @ means[1]) / 2
    else:
        linear = factor.solve(means[1:] - means[:1], first)[0]
        constant = lead - linear @ means.mean(axis=0)

    kind = _kind(curvatures, slopes, height)
    if kind == "closed" and quadratic is not None:
        isotropic = quadratic[0, 0] * np.eye(n_features)
        kind = (
            "round" if np.abs(quadratic - isotropic).max() <= 1e-9 * abs(quadratic[0, 0]) else kind
        )
    thresholds = None
    if n_features == 1:
        roots = _roots(curvatures[0], slopes[0], height, kind)
        thresholds = sorted(
            means[0, 0] + root / factor.whiten(np.ones((1, 1)), first).item() for root in roots
        )
    shape = _NAMES[kind][min(n_features, 3) - 1]
    return Boundary(
        quadratic, model.scale * linear, model.scale * float(constant), shape, thresholds
    )


def _canonical_form(
    model: Model, first: int, second: int, lead: float
) -> tuple[Floats, Floats, float]:
    """The log-odds as sum(q y^2 + l y) + c, where the first class is the standard normal and the
    second has no correlations. The shape is plain to see there, whatever the units and offsets."""
    factor, structure = model.factor, model.variant.structure
    centre = factor.whiten(model.means[[second]] - model.means[first], first)[0]
    variances = np.ones(len(centre))
    if not model.variant.shared and not np.array_equal(*model.covariance[[first, second]]):
        if structure.has_correlations:
            whitened = factor.whiten(factor.whiten(model.covariance[second], first).T, first)
            variances, axes = np.linalg.eigh(whitened)
            # Rounding can leave the least of some very unequal variances at or below zero.
            variances, centre = np.maximum(variances, variances[-1] * 1e-17), centre @ axes
        else:
            both = structure.variances(model.covariance[[first, second]], len(centre))
            variances = both[1] / both[0]
    variances = np.where(np.abs(variances - 1) <= _ROUNDING, 1, variances)
    return (
        (1 - 1 / variances) / 2,
        centre / variances,
        lead - float(centre**2 @ (1 / variances)) / 2,
    )


def _kind(curvatures: Floats, slopes: Floats, height: float) -> str:
    curved = curvatures != 0
    sloping = bool((np.abs(slopes[~curved]) > _ROUNDING * np.abs(slopes).max()).any())
    if not curved.any():
        return "flat" if sloping else "none" if height else "everywhere"
    if sloping:
        return "parabolic"
    # Complete the squares: the log-odds at the quadric's centre.
    drops = slopes[curved] ** 2 / (4 * curvatures[curved])
    at_centre = height - drops.sum()
    through_centre = abs(at_centre) <= _ROUNDING * max(np.abs(drops).sum(), 1)
    if curvatures.min() < 0 < curvatures.max():
        return "crossing" if through_centre else "hyperbolic"
    if through_centre:
        return "touching"
    if (at_centre > 0) == (curvatures.max() > 0):
        return "none"
    return "closed" if curved.all() else "parallel" if curved.sum() == 1 else "cylindrical"


def _roots(curvature: float, slope: float, height: float, kind: str) -> list[float]:
    if kind == "flat":
        return [-height / slope]
    if kind == "touching":
        return [-slope / (2 * curvature)]
    if kind != "round":
        return []
    # This form of the quadratic formula never subtracts near-equal numbers.
    pivot = -(slope + math.copysign(math.sqrt(slope**2 - 4 * curvature * height), slope)) / 2
    return [pivot / curvature, height / pivot]
