"""Decide how a new model reads each column, from the first batch in which it is not empty."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from gda_service.budget import FEWER_ROWS, OPERATIONS_PER_CELL_READ, Budget
from gda_service.core.encoding import CATEGORY, NUMBER, Encoding, LeftOut
from gda_service.errors import InvalidError, quote
from gda_service.schemas.rows import ColumnOptions
from gda_service.tables.cell_reader import CellReader, gap_texts
from gda_service.tables.column_kinds import (
    DATES,
    EMPTY,
    INDEX,
    ROW_NUMBERS,
    Verdict,
    are_row_numbers,
    judge_cells,
    may_be_row_numbers,
)
from gda_service.tables.names import require_columns
from gda_service.tables.table import Layout, Source, Table, no_rows

_NUMBERS = Verdict(NUMBER)


def survey(
    source: Source, layout: Layout, options: ColumnOptions, budget: Budget
) -> tuple[CellReader, Iterator[Table]]:
    """`layout` has every candidate column as a feature. The tables are not yet completed."""
    names, given = layout.features, options.__dict__
    where = 'the features, which "categorical" names'
    listed = require_columns(given.get("categorical") or (), names, where, ("categorical",))
    na_values = None if given.get("na_values") is None else tuple(given["na_values"])
    layout = replace(layout, gap_texts=gap_texts(na_values))
    may_leave_out = layout.takes_all and source.columns is not None and source.has_own_names
    verdicts, reading = judge_columns(source, layout, listed, may_leave_out, budget)
    kept = _kept(verdicts, names) if may_leave_out else range(len(names))
    is_kept = set(kept)
    encoding = Encoding(
        tuple(names[j] for j in kept),
        tuple(verdicts[j].column for j in kept),
        tuple(
            LeftOut(j, names[j], v.reason or "") for j, v in enumerate(verdicts) if j not in is_kept
        ),
        na_values,
    )
    positions = layout.positions if len(kept) == len(names) else [layout.positions[j] for j in kept]
    layout = replace(layout, features=encoding.names, positions=positions)
    reader = CellReader(encoding, layout, source.cells_are_text)
    if reading and _columns_of(reading[0]) == _columns_of(reader.layout):
        return reader, reading[1]
    return reader, source.tables(reader.layout)


def judge_columns(
    source: Source, layout: Layout, listed: Sequence[int], may_leave_out: bool, budget: Budget
) -> tuple[list[Verdict], tuple[Layout, Iterator[Table]] | None]:
    """A verdict on each feature; and the reading that gave them, if it can go on from the start.

    `listed` are the features that are categories whatever they hold.
    """
    names, positions = layout.features, layout.positions
    declared, doubtful = {*source.declared_categories()}, {*source.maybe_not_numbers(positions)}
    doubtful.update(positions[j] for j in listed)
    if not (doubtful or may_leave_out):
        return [_NUMBERS] * len(names), None
    texts = [j for j, position in enumerate(positions) if position in doubtful]
    numbers = np.delete(np.arange(len(names)), texts)
    trial = replace(
        layout,
        features=tuple(names[j] for j in numbers),
        positions=[positions[j] for j in numbers.tolist()],
        texts=[positions[j] for j in texts],
    )
    reasons = dict.fromkeys(source.declared_dates(), DATES) | dict.fromkeys(
        source.index_columns(), INDEX
    )
    found: dict[int, Verdict] = dict.fromkeys(listed, Verdict(CATEGORY))
    is_empty, tables, n_tables = np.ones(len(numbers), dtype=bool), source.tables(trial), 0
    for table in tables:
        n_tables += 1
        if n_tables > 1:  # These will be read again.
            budget.spend(len(table) * len(names) * OPERATIONS_PER_CELL_READ, FEWER_ROWS)
        elif may_leave_out:
            found |= _row_numbers(table, numbers.tolist(), source, positions)
        is_empty &= table.has_gaps and np.isnan(table.values).all(axis=0)
        for j, cells in zip(texts, table.texts, strict=True):
            name = _own_name(source, positions[j])
            if j not in found and (
                v := judge_cells(cells, name, source.cells_are_text, layout.gap_texts)
            ):
                found[j] = v._replace(column=CATEGORY) if positions[j] in declared else v
        if not is_empty.any() and found.keys() >= set(texts):
            break
    if not n_tables:
        raise no_rows()
    for j in (*numbers[is_empty].tolist(), *texts):
        found.setdefault(j, Verdict(NUMBER, EMPTY))
    verdicts = [found.get(j, _NUMBERS) for j in range(len(names))]
    for j, position in enumerate(positions if reasons else ()):
        if position in reasons and j not in listed:
            verdicts[j] = verdicts[j]._replace(reason=reasons[position])
    return verdicts, (trial, chain([table], tables)) if n_tables == 1 else None


def _row_numbers(
    table: Table, features: Sequence[int], source: Source, positions: Sequence[int]
) -> dict[int, Verdict]:
    names = tuple(_own_name(source, positions[j]) for j in features)
    with np.errstate(all="ignore"):
        return {
            features[at]: Verdict(NUMBER, ROW_NUMBERS)
            for at in np.flatnonzero(may_be_row_numbers(table.values, names)).tolist()
            if are_row_numbers(table.values[:, at], names[at])
        }


def _own_name(source: Source, position: int) -> str:
    return source.columns[position].strip() if source.columns else "x"


def _kept(verdicts: Sequence[Verdict], names: Sequence[str]) -> Sequence[int]:
    if kept := [j for j, verdict in enumerate(verdicts) if verdict.reason is None]:
        return kept
    # With nothing else to learn from, numbers that count upwards must be the measurements.
    counting = [j for j, verdict in enumerate(verdicts) if verdict.reason == ROW_NUMBERS]
    if counting or len(verdicts) == 1:
        return counting or [0]
    pairs = zip(names[:10], verdicts, strict=False)
    reasons = "; ".join(f"{quote(name)} is {verdict.reason}" for name, verdict in pairs)
    raise InvalidError(
        "no_features",
        f"No column can be learnt from: {reasons}. Send numbers or categories, or list the "
        'columns to use in "features".',
    )


def _columns_of(layout: Layout) -> tuple[list[int], list[int]]:
    return list(layout.positions), list(layout.texts)
