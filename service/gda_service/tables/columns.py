"""Say what a table's columns hold, for someone who must choose among them."""

from typing import Any

import numpy as np

from gda_service.budget import FEWER_ROWS, OPERATIONS_PER_CELL_READ, Budget
from gda_service.tables.csv.cells import MISSING_TEXTS
from gda_service.tables.dataset import Dataset
from gda_service.tables.names import default_names, tidy
from gda_service.tables.table import Layout, no_rows

MOST_DISTINCT = 1000
_ROWS_AT_ONCE = 20_000
_OPERATIONS_PER_TEXT = 10 * OPERATIONS_PER_CELL_READ
_EXAMPLES = 3
_LONGEST_EXAMPLE = 60


def describe_columns(dataset: Dataset, budget: Budget) -> dict[str, Any]:
    """Every column is read as a feature; those that turn out to be text are read again, as such."""
    source = dataset.open()
    budget.reserve(source.working_bytes)
    names = tuple(source.columns or default_names(source.width))
    missing, seen = np.zeros(len(names), dtype=int), [dict[Any, None]() for _ in names]
    text: set[str] = set()
    n_rows = 0
    for table in source.tables(Layout(names, range(len(names)))) if names else ():
        n_rows += len(table)
        budget.spend(table.values.size * OPERATIONS_PER_CELL_READ, FEWER_ROWS)
        text.update(fault.column for fault in table.faults)
        missing += np.isnan(table.values).sum(axis=0)
        for column, distinct in zip(table.values.T, seen, strict=True):
            for start in range(0, len(column), _ROWS_AT_ONCE):
                if len(distinct) >= MOST_DISTINCT:
                    break
                part = column[start : start + _ROWS_AT_ONCE]
                distinct.update(dict.fromkeys(part[np.isfinite(part)].tolist()))
    if not n_rows:
        raise no_rows()
    if texts := [j for j, name in enumerate(names) if name in text]:
        missing[texts] = 0
        for position in texts:
            seen[position].clear()
        for table in dataset.open().tables(Layout((), (), texts=texts)):
            budget.spend(len(table) * len(texts) * _OPERATIONS_PER_TEXT, FEWER_ROWS)
            for position, cells in zip(texts, table.texts, strict=True):
                filled = [
                    _example(cell) if isinstance(cell, list | dict) else cell
                    for cell in cells
                    if cell is not None and cell not in MISSING_TEXTS
                ]
                missing[position] += len(cells) - len(filled)
                if len(seen[position]) < MOST_DISTINCT:
                    # As labels, texts that differ only in spacing or composition are one.
                    seen[position].update(
                        (tidy(cell) if isinstance(cell, str) else cell, None)
                        for cell in dict.fromkeys(filled)
                    )
    indexes = set(source.index_columns())
    columns = [
        {
            "name": name,
            "numeric": name not in text,
            "is_index": position in indexes,
            "n_missing": int(missing[position]),
            "n_distinct": min(len(distinct), MOST_DISTINCT),
            "examples": [
                _example(value) for value, _ in zip(distinct, range(_EXAMPLES), strict=False)
            ],
        }
        for position, (name, distinct) in enumerate(zip(names, seen, strict=True))
    ]
    return {"n_rows": n_rows, "columns": columns}


def _example(value: object) -> str:
    return (f"{value:.15g}" if isinstance(value, float) else str(value))[:_LONGEST_EXAMPLE]
