"""The curves and outlines in a picture, for a model of positions from 0 to 1."""

import math
from typing import NamedTuple, cast

import numpy as np
from contourpy import FillType, contour_generator

from gda_service.analysis.boundaries import boundary
from gda_service.analysis.plots.sheets import Scorer
from gda_service.core.model import Model
from gda_service.core.types import Floats, Ints
from gda_service.prediction.decisions import Merits

# With many classes the grid coarsens, so that the work stays about the same.
_SCORES_PER_PICTURE = 8_000_000
_MOST_GRID_POINTS = 160
_MOST_REFINED_CLASSES = 24
_ELLIPSE_POINTS = 97


class Curves(NamedTuple):
    positions: Floats  # (N,)
    densities: Floats  # (K, N), each times its prior
    posteriors: Floats  # (K, N)
    winners: list[int]  # the class that is chosen in each stretch, from the left
    thresholds: list[float]  # where one stretch meets the next


def curves(model: Model, scorer: Scorer | None = None, merits: Merits | None = None) -> Curves:
    """The densities are the model's. The rest follows `scorer`, if there is one."""
    n_points = int(np.clip(_SCORES_PER_PICTURE / 64 / len(model.classes), 60, 500))
    positions = _grid(model, 0, n_points, around_means=np.linspace(-4, 4, 33))
    blocks = [scores for _, scores in model.score(positions[:, None], absolute=True)]
    densities = np.exp(np.vstack([scores.log_likelihoods() for scores in blocks])) * model.priors
    decided = [scores for _, scores in scorer(positions[:, None])] if scorer else blocks
    posteriors = np.vstack([scores.probabilities() for scores in decided])
    best = np.concatenate(
        [scores.best() for scores in (map(merits, decided) if merits else decided)]
    )
    is_traced = scorer or merits  # The roots of the Gaussians' own equation would not do.
    changes = np.flatnonzero(np.diff(best))
    thresholds = []
    for at in changes:
        left, right = positions[at : at + 2]
        roots = (
            [(left + right) / 2]
            if is_traced
            else boundary(model, *best[at : at + 2]).thresholds or []
        )
        thresholds.append(float(next((root for root in roots if left <= root <= right), left)))
    winners = [int(best[0]), *best[changes + 1].tolist()]
    return Curves(positions, densities.T, posteriors.T, winners, thresholds)


def regions(
    model: Model, scorer: Scorer | None = None, merits: Merits | None = None
) -> dict[int, list[Floats]]:
    """Where each class wins: closed rings (N, 2), with holes running the other way round.

    The rings close just outside the window, so all that shows of them is the decision boundary.
    """
    n_points = int(
        np.clip(math.sqrt(_SCORES_PER_PICTURE / len(model.classes)), 40, _MOST_GRID_POINTS)
    )
    x, y = (_grid(model, axis, n_points, np.zeros(1), margin=0.02) for axis in (0, 1))
    points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    best, lead = (
        part.reshape(len(y), len(x))
        for part in _winners(model, points, scorer or model.score, merits)
    )
    found = {}
    for k in map(int, np.unique(best)):
        rows, columns = (slice(max(at.min() - 1, 0), at.max() + 2) for at in np.nonzero(best == k))
        # The lead over the runner-up passes smoothly through zero, so it interpolates well.
        is_inside, gap = best[rows, columns] == k, lead[rows, columns]
        height = np.where(is_inside, gap, -gap)
        tracer = contour_generator(x[columns], y[rows], height, fill_type=FillType.OuterOffset)
        outlines, offsets = cast("tuple[list[Floats], list[Ints]]", tracer.filled(0, np.inf))
        found[k] = [
            ring
            for outline, starts in zip(outlines, offsets, strict=True)
            for ring in np.split(outline, starts[1:-1])
        ]
    return found


def ellipses(model: Model, coverage: float) -> Floats:
    """For each class, the outline (K, N, 2) that holds this share of its Gaussian."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS)
    circle = math.sqrt(-2 * math.log1p(-coverage)) * np.stack([np.cos(angles), np.sin(angles)], 1)
    outlines = [model.variant.structure.coloured(one, circle) for one in model.covariance]
    return model.means[:, None] + np.array(outlines)


def _winners(
    model: Model, points: Floats, scorer: Scorer, merits: Merits | None
) -> tuple[Ints, Floats]:
    best, lead = np.zeros(len(points), dtype=np.intp), np.ones(len(points))
    if len(model.classes) > 1:
        for at, block in scorer(points):
            scores = merits(block) if merits else block
            best[at] = scores.best()
            lead[at] = scores.log_odds(best[at], scores.best_except(best[at]))
    # A tie still has a winner.
    return best, np.maximum(lead, 1e-12)


def _grid(
    model: Model, axis: int, n_points: int, around_means: Floats, margin: float = 0
) -> Floats:
    """Even steps, and some more within each class, which may be thinner than a step."""
    even = np.linspace(-margin, 1 + margin, n_points)
    if len(model.classes) > _MOST_REFINED_CLASSES:
        return even
    variances = model.variant.structure.variances(model.covariance, len(model.used))
    more = model.means[:, [axis]] + np.sqrt(variances[:, [axis]]) * around_means
    return np.union1d(even, more[(more > 0) & (more < 1)])
