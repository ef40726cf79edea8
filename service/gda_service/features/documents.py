"""An encoding to and from the `columns` of a summary, or of a statistics or parameters document."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gda_service.core.encoding import MOST_LEVELS, NUMBER, Column, Encoding, LeftOut, Marker
from gda_service.core.statistics import Statistics, whole_where_possible
from gda_service.errors import Cause, InvalidError, quote
from gda_service.schemas.columns import ModelColumn
from gda_service.tables.labels import distinct_labels

_PLAIN_NUMBER = ModelColumn(name="", kind="number").model_dump()


def plain_column(name: str) -> dict[str, Any]:
    return _PLAIN_NUMBER | {"name": name}


def columns_document(encoding: Encoding, gaps: Sequence[float] = ()) -> list[dict[str, Any]]:
    """`gaps` has a count for each of the encoding's columns, unless none has any."""
    columns = list(map(plain_column, encoding.names))
    for j, column in enumerate(() if encoding.is_plain else encoding.columns):
        columns[j] |= {
            "kind": column.kind,
            "levels": None if column.size else list(column.levels),
            "gaps": gaps[j] if column.has_gaps else 0,
            "pooled": column.is_pooled,
            "size": column.size if column.kind == "vector" else None,
            "fill": list(column.fill) or None,
        }
    for position, name, reason in encoding.left_out:
        columns.insert(position, plain_column(name) | {"kind": "left_out", "reason": reason})
    return columns


def gap_counts(statistics: Statistics) -> Sequence[float]:
    if not statistics.encoding.has_indicators:
        return ()
    counts = statistics.counts @ statistics.means[:, statistics.encoding.starts[1:] - 1]
    whole = np.rint(counts)
    return whole_where_possible(np.where(np.abs(counts - whole) < 1e-9 * whole, whole, counts))


def encoding_from(
    names: Sequence[str], columns: Sequence[ModelColumn] | None, na_values: Sequence[Marker] | None
) -> Encoding:
    """`names` are the features. Without `columns`, all are numbers."""
    markers = None if na_values is None else tuple(na_values)
    if columns is None:
        return Encoding(tuple(names), (NUMBER,) * len(names), (), markers)
    kept = [column for column in columns if column.kind != "left_out"]
    if [column.name for column in kept] != list(names):
        raise _bad_columns('must list the "features" in order, besides any that were left out')
    left_out = tuple(
        LeftOut(position, column.name, column.reason or "")
        for position, column in enumerate(columns)
        if column.kind == "left_out"
    )
    return Encoding(tuple(names), tuple(map(_column, kept)), left_out, markers)


def _column(given: ModelColumn) -> Column:
    if given.kind == "number" and not given.gaps:
        return NUMBER
    name, has_gaps = quote(given.name), given.gaps > 0
    if given.kind == "category":
        levels = distinct_labels(given.levels, "levels") if given.levels else ()
        column = Column("category", 0, levels, given.pooled, has_gaps)
        if not (len(column.codes_by_key) == len(levels) <= MOST_LEVELS and column.n_features):
            raise _bad_columns(f'must give {name} from 1 to {MOST_LEVELS} different "levels"')
        return column
    size = given.size if given.kind == "vector" else 1
    if size is None or (has_gaps and len(given.fill or ()) != size):
        raise _bad_columns(f'must give {name} any "size", and with gaps a "fill" of that length')
    fill = tuple(given.fill or ()) * has_gaps
    return Column("vector" if given.kind == "vector" else "number", size, (), False, has_gaps, fill)


def _bad_columns(fault: str) -> InvalidError:
    detail = f'"columns" {fault}. Correct the document.'
    return InvalidError("invalid_document", detail, [Cause(("columns",), fault)])
