"""Drop the classes and levels that decay has left with no weight to speak of."""

from dataclasses import replace

import numpy as np

from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label
from gda_service.features.recoding import combined

# Of the total weight. Such rows are lost in rounding already, and would in the end underflow.
_NEGLIGIBLE = 1e-30


def without_faded(statistics: Statistics) -> tuple[Statistics, set[Label]]:
    """The classes that went are returned too."""
    if not statistics.is_decayed:
        return statistics, set()
    kept = statistics.counts > _NEGLIGIBLE * statistics.total
    faded = {statistics.classes[k] for k in np.flatnonzero(~kept)}
    if faded:
        statistics = _with_only(statistics, [c for c in statistics.classes if c not in faded])
    is_faded = statistics.counts @ statistics.means < _NEGLIGIBLE * statistics.total
    is_faded[statistics.encoding.numbers] = False
    if faded or is_faded.any():
        statistics = combined([replace(statistics, means=statistics.means * ~is_faded)])
    return statistics, faded


def _with_only(statistics: Statistics, classes: list[Label]) -> Statistics:
    """A pooled scatter is kept, since the others add nothing to it."""
    parts = {name: _with_only(part, classes) for name, part in statistics.parts.items()}
    rest = replace(statistics.with_classes(classes), parts=parts)
    if statistics.level is ScatterLevel.POOLED:
        return replace(rest, level=statistics.level, scatter=statistics.scatter)
    return rest
