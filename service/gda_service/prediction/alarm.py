"""A stored `novelty` for a few complete rows, at little cost beside scoring them.

Typicality falls with distance, so the level is turned once into a distance for each class.
"""

import numpy as np

from gda_service.budget import Budget
from gda_service.core.mixed import MixedModel
from gda_service.core.relations import UNBROKEN
from gda_service.core.types import Bools, Floats, Ints
from gda_service.prediction.predictor import Predictor
from gda_service.settings import Limits

_LOG_RANGE, _HALVINGS = 200.0, 56


class Alarm:
    def __init__(self, predictor: Predictor) -> None:
        self._model, self._relations = predictor.model, predictor.relations
        self._level, self._budget = predictor.novelty(), Budget(Limits.unbounded())
        self._law = predictor.typicality(self._budget)
        self.notes = self._law.notes()
        self._limits = self._furthest_ordinary()

    @np.errstate(over="ignore", invalid="ignore")
    def novel(self, values: Floats, best: Ints) -> Bools | None:
        """`best` are the rows' most probable classes. None if some row needs a note of its own."""
        model = self._model
        if self._relations and (self._relations.broken(values, self._budget) != UNBROKEN).any():
            return None
        if isinstance(model, MixedModel):  # Its law changes with a row's gaps.
            blocks = model.score(values, absolute=True)
            return np.hstack([self._law(scores, best[at]) for at, scores in blocks]) < self._level
        distances = model.distances(model.used_values(values))[best, np.arange(len(best))]
        return ~(distances <= self._limits[best])

    def _furthest_ordinary(self) -> Floats:
        """(K,) squared distances, by bisection."""
        classes = np.arange(len(self._model.classes))
        logs = np.zeros(len(classes))
        for step in _LOG_RANGE / 2 ** np.arange(1, _HALVINGS):
            tails = self._law.tails(np.exp(logs), classes, len(self._model.used))
            logs += np.where(tails < self._level, -step, step)
        return np.exp(logs)
