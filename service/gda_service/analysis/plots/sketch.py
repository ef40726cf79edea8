"""The playground: the shapes that show two typed-in classes under a variant."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from gda_service.analysis.boundaries import describe_boundary
from gda_service.analysis.plots import geometry
from gda_service.analysis.plots.views import Window, in_window
from gda_service.core.encoding import Encoding
from gda_service.core.model import Model
from gda_service.core.structures import FULL
from gda_service.core.types import Floats
from gda_service.core.variants import VARIANTS
from gda_service.errors import Cause
from gda_service.schemas.plots import SketchRequest
from gda_service.schemas.validation import invalid
from gda_service.tables.names import default_names


def sketch_classes(request: SketchRequest) -> dict[str, Any]:
    model = _constrained(request)
    n_axes = len(model.used)
    window = Window(np.zeros(n_axes), np.full(n_axes, 2 * request.reach))
    shapes = (_curves if n_axes == 1 else _outlines)(in_window(model, window), window)
    dense = model.variant.structure.dense(model.covariance, n_axes)
    blank = dict.fromkeys(("ellipses", "density", "posterior"))
    items = [
        blank | drawn | {"covariance": dense[k % len(dense)]} for k, drawn in enumerate(shapes)
    ]
    found = describe_boundary(model, 0, 1)
    return {"boundary": found, "n_parameters": model.n_parameters, "items": items}


def _constrained(request: SketchRequest) -> Model:
    """What the variant would learn from endless rows of these two classes."""
    n_axes, variant = len(request.means[0]), VARIANTS[request.variant]
    for name, rows in (("means", request.means), ("deviations", request.deviations)):
        if any(len(row) != n_axes for row in rows):
            raise invalid([Cause((name,), "each list must be as long as the first mean")])
    priors, deviations = np.array([1 - request.prior, request.prior]), np.array(request.deviations)
    between = np.reshape(request.correlations or (0, 0), (2, 1, 1))
    covariance = np.where(np.eye(n_axes), 1, between) * deviations[:, None] * deviations[..., None]
    if variant.shared:
        covariance = np.tensordot(priors, covariance, 1)[None]
    if not variant.structure.has_correlations:
        covariance = variant.structure.from_variances(FULL.variances(covariance, n_axes).copy())
    parameters = priors, np.array(request.means), covariance
    return Model(
        variant, Encoding.of_numbers(default_names(n_axes)), np.arange(n_axes), (0, 1), *parameters
    )


def _outlines(model: Model, window: Window) -> Iterator[dict[str, object]]:
    regions = geometry.regions(model)
    ellipses = np.stack([geometry.ellipses(model, share) for share in (0.5, 0.95)], axis=1)
    for k in (0, 1):
        yield {
            "region": [window.coordinates(ring) for ring in regions.get(k, ())],
            "ellipses": window.coordinates(ellipses[k]),
        }


def _curves(model: Model, window: Window) -> Iterator[dict[str, object]]:
    found = geometry.curves(model)
    x = window.coordinates(found.positions)
    edges = window.coordinates(np.array([-0.02, *found.thresholds, 1.02]))
    for k in (0, 1):
        stretches = zip(found.winners, pairwise(edges), strict=True)
        yield {
            "region": [_band(*ends) for winner, ends in stretches if winner == k],
            "density": np.column_stack([x, found.densities[k] / window.span]),
            "posterior": np.column_stack([x, found.posteriors[k]]),
        }


def _band(left: float, right: float) -> Floats:
    return np.array([[left, 0], [right, 0], [right, 1], [left, 1], [left, 0]])
