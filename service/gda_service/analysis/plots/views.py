"""Look at a model along one or two axes, through a window."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gda_service.analysis.projection import Projection
from gda_service.core.encoding import Encoding
from gda_service.core.linalg import diagonals
from gda_service.core.model import Model
from gda_service.core.types import Floats, Ints
from gda_service.core.variants import LDA, QDA

_DEVIATIONS_SHOWN = 3.2
# A window grows to hold rows, but not so far that one stray row shrinks the classes to a dot.
_FURTHEST_ROW_IN_WINDOWS = 3
# In windows: far below a pixel, yet large enough that no distance overflows.
_THINNEST = 1e-30
_STRONGEST_CORRELATION = 1 - 1e-12


class Window(NamedTuple):
    """The part of the axes that is shown. Within it, positions run from 0 to 1."""

    centre: Floats  # (A,)
    span: Floats

    def positions(self, coordinates: Floats) -> Floats:
        return (coordinates - self.centre) / self.span + 0.5

    def coordinates(self, positions: Floats) -> Floats:
        return (positions - 0.5) * self.span + self.centre


@dataclass(frozen=True)
class View:
    """A model's exact marginal on A axes, 1 or 2, each a linear function of C of its features."""

    model: Model  # whose features are the axes
    columns: Ints  # (C,): positions among the whole model's features
    origin: Floats  # (C,)
    weights: Floats  # (C, A): coordinates = (row - origin) weights
    steps: Floats  # (A, C): the likeliest change in a row that moves it by 1 along each axis
    is_round: bool  # whether the axes share a unit, so that circles should look like circles

    @classmethod
    def of_features(cls, model: Model, used: Ints) -> Self:
        identity, is_round = np.eye(len(used)), model.variant.structure.ndim == 0
        columns, origin = model.used[used], np.zeros(len(used))
        return cls(model.marginal(used), columns, origin, identity, identity, is_round)

    @classmethod
    def of_projection(cls, model: Model, projection: Projection) -> Self:
        weights, structure = projection.scaling[:, :2], model.variant.structure
        if structure.has_correlations:
            pulled = model.covariance @ weights
        else:
            pulled = structure.variances(model.covariance, len(weights))[:, :, None] * weights
        names = tuple(
            f"Discriminant {number} ({share:.0%} of the separation)"
            for number, share in enumerate(projection.explained_ratio[:2], 1)
        )
        means = (model.means - projection.centre) @ weights
        seen = _with_gaussians(model, names, means, weights.T @ pulled)
        pooled = pulled[0] if model.variant.shared else np.tensordot(model.priors, pulled, 1)
        steps = np.linalg.pinv(pooled.T @ weights) @ pooled.T
        return cls(seen, model.used, projection.centre, weights, steps, is_round=True)

    @np.errstate(over="ignore", invalid="ignore")
    def coordinates(self, rows: Floats) -> Floats:
        """Of rows (N, C)."""
        return np.asarray((rows - self.origin) @ self.weights)

    def window(self, points: Floats, aspect: float) -> Window:
        """Around the classes and the `points` (N, A), for a box `aspect` times as wide as high."""
        means = self.model.means
        reach = _DEVIATIONS_SHOWN * np.sqrt(diagonals(_dense(self.model)))
        # Measured from one mean, since far from zero a small reach would be rounded away.
        low, high = (means - means[0] - reach).min(axis=0), (means - means[0] + reach).max(axis=0)
        points, span = points - means[0], high - low
        near = points[(np.abs(points - low - span / 2) < _FURTHEST_ROW_IN_WINDOWS * span).all(1)]
        low = np.vstack([low, near - span / 25]).min(axis=0)
        high = np.vstack([high, near + span / 25]).max(axis=0)
        span = high - low
        if self.is_round and len(span) == 2:
            span = max(span[0] / aspect, span[1]) * np.array([aspect, 1])
        centre = means[0] + (low + high) / 2
        return Window(centre, np.maximum(span, 64 * np.spacing(np.abs(centre))))


def in_window(model: Model, window: Window) -> Model:
    """The same classifier, of positions in the window. No units or offset can then upset a plot."""
    covariance = _dense(model) / window.span / window.span[:, None]
    return _with_gaussians(model, model.features, window.positions(model.means), covariance)


def _dense(model: Model) -> Floats:
    return model.variant.structure.dense(model.covariance, len(model.used))


def _with_gaussians(
    model: Model, names: tuple[str, ...], means: Floats, covariance: Floats
) -> Model:
    # Rounding in a change of axes can leave a very thin class with no width at all.
    deviations = np.sqrt(np.maximum(diagonals(covariance), _THINNEST**2))
    scale = deviations[:, :, None] * deviations[:, None, :]
    limited = np.clip(covariance / scale, -_STRONGEST_CORRELATION, _STRONGEST_CORRELATION)
    covariance = np.where(np.eye(len(names), dtype=bool), 1, limited) * scale
    variant, used = LDA if model.variant.shared else QDA, np.arange(len(names))
    seen = Model(
        variant, Encoding.of_numbers(names), used, model.classes, model.priors, means, covariance
    )
    return seen.calibrated(model.calibration)
