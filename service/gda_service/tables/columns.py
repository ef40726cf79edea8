"""Say what a table's columns hold, for someone who must choose among them."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from gda_service.budget import FEWER_ROWS, OPERATIONS_PER_CELL_READ, Budget
from gda_service.core.encoding import Marker
from gda_service.core.types import Floats
from gda_service.tables.cell_reader import gap_texts, marker_numbers, unmarked
from gda_service.tables.column_kinds import INDEX, ROW_NUMBERS
from gda_service.tables.csv.cells import MISSING_TEXTS
from gda_service.tables.dataset import Dataset
from gda_service.tables.names import default_names, tidy, with_blanks_named
from gda_service.tables.survey import judge_columns
from gda_service.tables.table import Cells, Layout, no_rows

MOST_DISTINCT = 1000
_ROWS_AT_ONCE = 20_000
_OPERATIONS_PER_TEXT = 10 * OPERATIONS_PER_CELL_READ
_EXAMPLES = 3
_LONGEST_EXAMPLE = 60


def describe_columns(
    dataset: Dataset, na_values: Sequence[Marker] | None, budget: Budget
) -> dict[str, Any]:
    """Every column is read as numbers; those that turn out to be text are read again, as such."""
    source = dataset.open()
    budget.reserve(source.working_bytes)
    names = tuple(with_blanks_named(source.columns or default_names(source.width)))
    if not names:
        raise no_rows()
    marks, markers = gap_texts(na_values), marker_numbers(na_values)
    layout = Layout(names, range(len(names)), gap_texts=marks)
    has_names = source.columns is not None
    verdicts = judge_columns(source, layout, (), has_names, budget)[0]
    missing, seen = np.zeros(len(names), dtype=int), [dict[Any, None]() for _ in names]
    text = {j for j, verdict in enumerate(verdicts) if verdict.column.kind != "number"}
    numeric = [j for j in range(len(names)) if j not in text]
    position_of = {names[j]: j for j in numeric}
    n_rows, strays = 0, dict[int, dict[str, str]]()
    for table in source.tables(Layout(tuple(names[j] for j in numeric), numeric, gap_texts=marks)):
        n_rows += len(table)
        budget.spend(len(table) * len(names) * OPERATIONS_PER_CELL_READ, FEWER_ROWS)
        for place, name, value, _ in table.faults:
            strays.setdefault(position_of[name], {"place": place.text, "value": _example(value)})
        values = unmarked(table.values, markers)
        missing[numeric] += np.isnan(values).sum(axis=0)
        for column, distinct in zip(values.T, (seen[j] for j in numeric), strict=True):
            for start in range(0, len(column), _ROWS_AT_ONCE):
                if len(distinct) >= MOST_DISTINCT:
                    break
                part = column[start : start + _ROWS_AT_ONCE]
                distinct.update(dict.fromkeys(part[np.isfinite(part)].tolist()))
    if not n_rows:
        raise no_rows()
    text.update(strays)
    for j in (texts := sorted(text)):
        missing[j], seen[j] = 0, {}
    gaps = marks.union(MISSING_TEXTS if source.cells_are_text else ("",))
    for table in source.tables(Layout((), (), texts=texts)) if texts else ():
        budget.spend(len(table) * len(texts) * _OPERATIONS_PER_TEXT, FEWER_ROWS)
        for j, cells in zip(texts, table.texts, strict=True):
            filled = [shown for shown in _shown(cells) if shown is not None and shown not in gaps]
            missing[j] += len(table) - len(filled)
            if len(seen[j]) < MOST_DISTINCT:
                seen[j].update(dict.fromkeys(filled))
    columns = [
        {
            "name": name,
            "kind": verdict.column.kind,
            "reason": verdict.reason if has_names else None,
            "numeric": j not in text,
            "stray": strays.get(j),
            "is_index": has_names and verdict.reason in (INDEX, ROW_NUMBERS),
            "n_missing": int(missing[j]),
            "n_distinct": min(len(seen[j]), MOST_DISTINCT),
            "examples": list(map(_example, islice(seen[j], _EXAMPLES))),
        }
        for j, (name, verdict) in enumerate(zip(names, verdicts, strict=True))
    ]
    return {"n_rows": n_rows, "columns": columns}


def _shown(cells: Cells | Floats) -> Sequence[Any]:
    """Each row's cell. As labels, texts that differ only in spacing or composition are one."""
    if not isinstance(cells, Cells):
        cells = Cells([None if math.isnan(row[0]) else row for row in cells[:, :10].tolist()])
    values = [
        tidy(cell)
        if isinstance(cell, str)
        else _example(cell)
        if isinstance(cell, list | dict)
        else cell
        for cell in cells.values
    ]
    return Cells(values, cells.codes).by_row()


def _example(value: object) -> str:
    return (f"{value:.15g}" if isinstance(value, float) else str(value))[:_LONGEST_EXAMPLE]
