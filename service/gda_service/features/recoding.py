"""Move rows and statistics from one encoding to another, exactly.

Each step is linear. A level or gap that is new had an indicator of 0 all along. Pooled levels add
up. A number gets another fill by adding the difference times its gap indicator.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from gda_service.core.encoding import Column, Encoding, Marker
from gda_service.core.linalg import add_to_diagonals, diagonals
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Floats, Ints, Label
from gda_service.features.levels import category, commonest

_DROPPED = -1
_ROUNDING = 1e-12


def combined(parts: Sequence[Statistics], encoding: Encoding | None = None) -> Statistics:
    """The statistics of all their rows. They have the same columns, in the same order."""
    encoding = encoding or common_encoding(parts)
    return reduce(Statistics.merged, (recoded(part, encoding) for part in parts))


def common_encoding(parts: Sequence[Statistics]) -> Encoding:
    """The levels and gaps that their rows have, with each fill the mean of what was measured."""
    encoding = parts[0].encoding
    if len({part.encoding.na_values for part in parts}) > 1:
        markers: list[Marker] = [m for part in parts for m in part.encoding.na_values or ()]
        encoding = replace(encoding, na_values=tuple(dict.fromkeys(markers)))
    if not any(part.encoding.has_indicators for part in parts):
        return encoding
    totals = [part.counts @ part.means for part in parts]
    columns = list(encoding.columns)
    for j, column in enumerate(columns):
        if not column.size:
            columns[j] = _common_category(parts, totals, j)
        elif any(part.encoding.columns[j].has_gaps for part in parts):
            columns[j] = _common_numbers(parts, j)
    return replace(encoding, columns=tuple(columns))


def _common_category(parts: Sequence[Statistics], totals: Sequence[Floats], j: int) -> Column:
    weights = defaultdict[str, float](float)
    spellings: dict[str, Label] = {}
    is_pooled = has_gaps = False
    for part, total in zip(parts, totals, strict=True):
        column, starts = part.encoding.columns[j], part.encoding.starts
        found = total[starts[j] : starts[j + 1]].tolist()
        for key, level, weight in zip(column.codes_by_key, column.levels, found, strict=False):
            if weight > 0:
                weights[key] += weight
                spellings.setdefault(key, level)
        is_pooled |= column.is_pooled and found[len(column.levels)] > 0
        has_gaps |= column.has_gaps and found[-1] > 0
    kept = commonest(weights)
    return category(
        map(spellings.__getitem__, kept), is_pooled or len(kept) < len(weights), has_gaps
    )


def _common_numbers(parts: Sequence[Statistics], j: int) -> Column:
    """Working from one origin gives a constant column exactly its value as the fill."""
    column, origin, has_gaps = parts[0].encoding.columns[j], None, False
    n_measured, deviations = 0.0, np.zeros(column.size)
    for part in parts:
        own, start = part.encoding.columns[j], part.encoding.starts[j]
        means = part.means[:, start : start + own.size]
        gaps = part.means[:, start + own.size] if own.has_gaps else np.zeros(len(means))
        has_gaps |= bool(gaps.any())
        if (weight := float(part.counts @ (1 - gaps))) > _ROUNDING * part.total:
            fill = np.array(own.fill) if own.has_gaps else means[0]
            origin = fill if origin is None else origin
            deviations += part.counts @ (means - fill) + weight * (fill - origin)
            n_measured += weight
    fill = deviations if origin is None else origin + deviations / n_measured
    return replace(column, has_gaps=has_gaps, fill=tuple(fill.tolist()) * has_gaps)


class Recoding:
    """The linear map between two encodings of the same columns."""

    def __init__(self, source: Encoding, target: Encoding) -> None:
        self._n_features = len(target.features)
        places: list[int] = []
        for old, new, start in zip(
            source.columns, target.columns, target.starts.tolist(), strict=False
        ):
            places += (at if at == _DROPPED else start + at for at in _places(old, new))
        self.places: Ints = np.array(places)  # of each source feature
        self._sources = np.flatnonzero(self.places != _DROPPED)
        self._sources = self._sources[self.places[self._sources].argsort(kind="stable")]
        self._targets, self._firsts = np.unique(self.places[self._sources], return_index=True)
        # The numbers that keep their gaps, with the change in each one's fill.
        features, indicators, fills = source.fills
        kept = self.places[indicators] != _DROPPED
        self.refilled, self.indicators = self.places[features[kept]], self.places[indicators[kept]]
        self.old_fills = fills[kept]
        self.fills = target.fills.values[target.fills.features.searchsorted(self.refilled)]

    def moved(self, values: Floats) -> Floats:
        """Along the last axis, with the fills as they were."""
        moved = np.zeros((*values.shape[:-1], self._n_features))
        taken = values.take(self._sources, axis=-1)
        is_pooling = len(self._targets) < len(self._sources)
        moved[..., self._targets] = (
            np.add.reduceat(taken, self._firsts, -1) if is_pooling else taken
        )
        return moved

    def linear(self, values: Floats) -> Floats:
        """Along the last axis."""
        moved = self.moved(values)
        moved[..., self.refilled] += (self.fills - self.old_fills) * moved[..., self.indicators]
        return moved

    def rows(self, values: Floats) -> Floats:
        """Rows or means. Where nothing was measured, the fill is exact."""
        moved = self.linear(values)
        is_gap = moved[:, self.indicators] == 1
        moved[:, self.refilled] = np.where(is_gap, self.fills, moved[:, self.refilled])
        return moved


def _places(old: Column, new: Column) -> list[int]:
    """Where each of a column's features goes, counting from the column's first."""
    pool = len(new.levels) if new.is_pooled else _DROPPED
    gap = new.n_features - 1 if new.has_gaps else _DROPPED
    levels = (new.codes_by_key.get(key, pool) for key in old.codes_by_key)
    return [*range(old.size), *levels, *[pool] * old.is_pooled, *[gap] * old.has_gaps]


def recoded(statistics: Statistics, encoding: Encoding) -> Statistics:
    if statistics.encoding.columns == encoding.columns:
        return (
            statistics
            if statistics.encoding is encoding
            else replace(statistics, encoding=encoding)
        )
    recoding = Recoding(statistics.encoding, encoding)
    scatter = recoding.linear(recoding.linear(statistics.scatter).mT)
    scatter = (scatter + scatter.mT) / 2
    squares = _recoded_squares(statistics, recoding)
    # Rounding must not leave the two apart, nor either below zero.
    diagonal = squares if statistics.level is ScatterLevel.PER_CLASS else squares.sum(axis=0)
    add_to_diagonals(add_to_diagonals(scatter, -diagonals(scatter)), diagonal)
    means = recoding.rows(statistics.means)
    return replace(statistics, encoding=encoding, means=means, squares=squares, scatter=scatter)


def _recoded_squares(statistics: Statistics, recoding: Recoding) -> Floats:
    """The cross products that these need follow from the means, so they need no scatter."""
    counts = statistics.counts[:, None]
    means, squares = recoding.moved(statistics.means), recoding.moved(statistics.squares)
    pools = np.flatnonzero(np.bincount(recoding.places[recoding.places != _DROPPED]) > 1)
    squares[:, pools] = counts * means[:, pools] * (1 - means[:, pools])
    at, of_gaps = recoding.refilled, squares[:, recoding.indicators]
    products = counts * means[:, recoding.indicators] * (recoding.old_fills - means[:, at])
    change = recoding.fills - recoding.old_fills
    squares[:, at] += change * (2 * products * (of_gaps > 0) + change * of_gaps)
    return np.maximum(squares, 0)
