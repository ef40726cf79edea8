"""Which levels a category keeps, and in what order."""

import heapq
from collections.abc import Iterable, Mapping

from gda_service.core.encoding import MOST_LEVELS, Column, level_key
from gda_service.core.types import Label
from gda_service.tables.labels import label_text


def commonest(weights: Mapping[str, float]) -> list[str]:
    """The keys of those that a column has room for."""
    return heapq.nsmallest(MOST_LEVELS, weights, key=lambda key: (-round(weights[key], 6), key))


def category(levels: Iterable[Label], is_pooled: bool, has_gaps: bool) -> Column:
    """Sorted, and all of one type, so that the order of the rows does not matter."""
    levels = list(levels)
    if len(set(map(type, levels))) > 1:
        levels = list(map(label_text, levels))
    in_order = sorted(levels, key=lambda each: level_key(each) if isinstance(each, str) else each)
    return Column("category", 0, tuple(in_order), is_pooled, has_gaps)
