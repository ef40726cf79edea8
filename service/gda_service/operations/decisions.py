"""The scoring options that every route shares: priors, gaps, costs and thresholds."""

from collections.abc import Callable, Iterator

import numpy as np

from gda_service.core.gaps import Patterns
from gda_service.core.model import Model
from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints
from gda_service.errors import InvalidError
from gda_service.prediction.decisions import LeastCost, Threshold
from gda_service.prediction.priors import resolve_priors
from gda_service.schemas.scoring import DecisionOptions
from gda_service.settings import Limits
from gda_service.store.versions import Version
from gda_service.tables.labels import by_class
from gda_service.tables.table import Table

FEWER_PATTERNS = "Send fewer rows with gaps at once."


class Scorer:
    """A model under one request's options."""

    def __init__(self, version: Version, options: DecisionOptions, limits: Limits) -> None:
        model = self._model = version.model
        self._relations, self._limits = version.relations, limits
        self._work = 0.0
        self.priors = resolve_priors(options.priors, model.classes)
        self.decide = _decision_rule(model, options, limits)

    def blocks(
        self, values: Floats, has_gaps: bool, *, absolute: bool = False
    ) -> Iterator[tuple[slice | Ints, Scores]]:
        if not has_gaps:
            return self._model.score(values, self.priors, absolute=absolute)
        if self._relations:
            # This spares most patterns of gaps a model of their own.
            values = self._relations.defining(self._model.ignored).filled(values)
        patterns = Patterns(self._model, values, self._relations)
        self.spend(patterns.work)
        return patterns.score(self.priors, absolute)

    def spend(self, work: float) -> None:
        """Count work on gaps against the limit, over all of a request's batches."""
        self._work += work
        self._limits.check_work(self._work, FEWER_PATTERNS)


def refuse_gaps(table: Table, missing: str) -> None:
    """By default a gap is an error, so that a dead sensor never reads as a healthy one."""
    if table.has_gaps and missing == "error":
        remedy = 'Fill them in, or set "missing" to "marginalize" to use the other features alone.'
        raise table.gap_error(np.isnan(table.values), table.features, remedy)


def _decision_rule(
    model: Model, options: DecisionOptions, limits: Limits
) -> Callable[[Scores], Ints]:
    classes = model.classes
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
