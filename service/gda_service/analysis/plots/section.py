"""A flexible model's own decisions on the plane, or line, that a picture shows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gda_service.analysis.plots.views import View, Window
from gda_service.core.blend import Blend
from gda_service.core.model import Model
from gda_service.core.relations import Relations
from gda_service.core.scores import Scores
from gda_service.core.types import Floats

_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Section:
    """It has no marginals, so the features that are not drawn are held at their means."""

    model: Model
    blend: Blend
    relations: Relations | None

    def scores(
        self, view: View, window: Window, positions: Floats
    ) -> Iterator[tuple[slice, Scores]]:
        model, step = self.model, max(_CELLS_AT_ONCE // len(self.model.features), 1)
        for start in range(0, len(positions), step):
            rows = self.rows(view, window.coordinates(positions[start : start + step]))
            for at, scores in model.score(rows):
                blended = self.blend.applied(scores, rows[at], model.priors)
                yield slice(start + at.start, start + at.start + len(rows[at])), blended

    def rows(self, view: View, coordinates: Floats) -> Floats:
        model = self.model
        rows = np.tile(central_row(model, self.relations), (len(coordinates), 1))
        rows[:, view.columns] = view.origin + coordinates @ view.steps
        rows = with_dependents(rows, model, self.relations)
        outcomes = model.encoding.outcomes
        flags = outcomes.of(rows) if model.frequencies is not None else rows
        for _, at in outcomes.slices():
            # No row lies between two levels, so each gets the one that it is nearest to.
            outcomes.write(rows, at, flags[:, at].argmax(axis=1))
        return rows


def central_row(model: Model, relations: Relations | None) -> Floats:
    """(all features,): the mean of each, with the classes mixed as the priors say."""
    centre = np.zeros(len(model.features)) if relations is None else relations.centre.copy()
    if model.frequencies is not None:
        outcomes, shares = model.encoding.outcomes, model.priors @ model.frequencies
        centre[outcomes.features[~outcomes.is_complement]] = shares[~outcomes.is_complement]
    centre[model.used] = model.priors @ model.means
    return centre


def with_dependents(rows: Floats, model: Model, relations: Relations | None) -> Floats:
    """In place: each ignored feature that the others fix gets its value from them."""
    if relations is not None:
        equations = relations.defining(model.ignored)
        rows[:, equations.dependents] -= equations.residuals(rows)
    return rows
