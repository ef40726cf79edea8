"""Rules that turn scores into classes when mistakes are not all alike."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gda_service.core.scores import Scores, last_maximum
from gda_service.core.types import Floats, Ints, Label
from gda_service.errors import InvalidError
from gda_service.schemas.scoring import RuleOptions
from gda_service.settings import Limits
from gda_service.tables.labels import by_class, label_text

# Smooth scores whose best is a rule's decision, so that its boundary can be traced.
type Merits = Callable[[Scores], Scores]
_TINY = 1e-300  # keeps a logarithm finite


def decision_rule(
    classes: Sequence[Label], options: RuleOptions, limits: Limits
) -> Callable[[Scores], Ints]:
    """What picks each row's class: by default, the most probable."""
    if options.costs and options.threshold:
        raise InvalidError(
            "two_decision_rules", '"costs" and "threshold" each decide the labels. Give only one.'
        )
    if options.threshold:
        ((position, least),) = by_class(options.threshold, classes, "threshold").items()
        return Threshold(position, least) if len(classes) > 1 else Scores.best
    if options.costs:
        named = min(sum(map(len, options.costs.values())), len(classes))
        cells = (named + len(options.costs)) * len(classes)
        limits.check("max_request_cells", cells, "cells in the cost matrix", "List fewer mistakes.")
        rows = by_class(options.costs, classes, "costs")
        return LeastCost(
            {k: by_class(row, classes, "costs") for k, row in rows.items()}, len(classes)
        )
    return Scores.best


def rule_to_store(
    classes: Sequence[Label], options: RuleOptions, limits: Limits
) -> dict[str, object]:
    """The options, checked, and in the model's own spelling of its labels."""

    def spelt[V](given: Mapping[str, V], field: str) -> dict[str, V]:
        return {label_text(classes[k]): v for k, v in by_class(given, classes, field).items()}

    decision_rule(classes, options, limits)
    costs = {true: spelt(row, "costs") for true, row in spelt(options.costs or {}, "costs").items()}
    threshold = spelt(options.threshold or {}, "threshold")
    return {"costs": costs or None, "threshold": threshold or None}


class LeastCost:
    """`costs[true][predicted]`, by class position. Other mistakes cost 1, and right answers 0."""

    def __init__(self, costs: Mapping[int, Mapping[int, float]], n_classes: int) -> None:
        # Only the predictions that are named need a column: any other costs 1 - P(that class).
        self._named = sorted({predicted for row in costs.values() for predicted in row})
        column = {predicted: at for at, predicted in enumerate(self._named)}
        self._costs = np.ones((len(self._named), n_classes))
        self._costs[range(len(self._named)), self._named] = 0
        for true, row in costs.items():
            for predicted, cost in row.items():
                self._costs[column[predicted], true] = cost

    def __call__(self, scores: Scores) -> Ints:
        gains = self._gains(scores)
        return last_maximum(gains, gains.max(axis=0))

    def merits(self, scores: Scores) -> Scores:
        costs = -self._gains(scores)
        return Scores(-np.log(costs.clip(min=_TINY)))

    def _gains(self, scores: Scores) -> Floats:
        probabilities = scores.probabilities().T
        gains = probabilities - 1
        gains[self._named] = -(self._costs @ probabilities)
        return gains


class Threshold:
    """One class when it is at least this probable, and otherwise the best of the others."""

    def __init__(self, position: int, least: float) -> None:
        self._position, self._least = position, least

    def __call__(self, scores: Scores) -> Ints:
        probable = scores.probabilities()[:, self._position] >= self._least
        return np.where(probable, self._position, scores.best_except(self._position))

    def merits(self, scores: Scores) -> Scores:
        merits = scores.by_class.copy()
        others = np.delete(merits, self._position, axis=0)
        log_odds = merits[self._position] - np.logaddexp.reduce(others)
        needed = math.log(self._least + _TINY) - math.log(1 - self._least + _TINY)
        merits[self._position] = others.max(axis=0) + log_odds - needed
        return Scores(merits)


def merits_under(decide: Callable[[Scores], Ints]) -> Merits | None:
    """None if it just picks the most probable class."""
    return decide.merits if isinstance(decide, LeastCost | Threshold) else None
