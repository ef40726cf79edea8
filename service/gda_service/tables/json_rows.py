"""Sources for the forms that `rows` takes in JSON: a matrix, lists of any cells, and records."""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from gda_service.core.types import Floats
from gda_service.errors import MAX_CAUSES, Cause, InvalidError, counted, listing, quote
from gda_service.tables.labels import Labels
from gda_service.tables.names import fold, require_columns
from gda_service.tables.table import Layout, Place, Source, Table, json_place

_NUMERIC = {float, int, bool, type(None)}


def json_source(rows: object, flat_is_a_column: bool) -> Source:
    """`flat_is_a_column` says whether a flat list is many rows of one feature, or a single row."""
    if isinstance(rows, np.ndarray):
        if rows.ndim == 1:
            rows = rows[:, None] if flat_is_a_column else rows[None]
        return MatrixSource(rows)
    if isinstance(rows, dict):
        return RecordSource([rows])
    if not isinstance(rows, list) or not rows:
        fault = "is required" if rows is None else "is empty" if rows == [] else "is not a list"
        raise InvalidError(
            "no_rows",
            f'"rows" {fault}. Send lists, such as [[7, 12]], or records, such as '
            '[{"width": 7, "height": 12}].',
            [Cause(("rows",), fault)],
        )
    if isinstance(rows[0], dict):
        return RecordSource(rows)
    if isinstance(rows[0], list):
        return ListSource(rows)
    return ListSource([[cell] for cell in rows] if flat_is_a_column else [rows])


class MatrixSource(Source):
    """Finite numbers that are already an array."""

    def __init__(self, values: Floats) -> None:
        self._values = values
        self.width = values.shape[1]

    def tables(self, layout: Layout) -> Iterator[Table]:
        values = self._values
        whole = layout.positions == range(self.width)
        table = Table(layout.features, values if whole else values.take(layout.positions, 1), False)
        if layout.target is not None:
            table.labels = Labels.of_values(values[:, layout.target].tolist())
        if layout.weights is not None:
            table.weights = values[:, layout.weights]
        yield table


class _ObjectSource(Source):
    """Rows whose cells are Python objects."""

    rows: list[Any]
    place: Callable[[int], Place] = staticmethod(json_place)

    def cells(self, positions: Sequence[int]) -> list[Any]:
        """Those columns of every row, row by row."""
        raise NotImplementedError

    def tables(self, layout: Layout) -> Iterator[Table]:
        values, has_gaps = self._numbers(layout.positions, layout.features)
        table = Table(layout.features, values, has_gaps, self.place)
        if layout.target is not None:
            table.labels = Labels.of_values(self.cells([layout.target]))
        if layout.weights is not None:
            table.weights = self._numbers([layout.weights], ["weights"])[0][:, 0]
        if layout.id is not None:
            table.ids = self._scalars(layout.id, "id")
        if layout.groups is not None:
            table.groups = self._scalars(layout.groups, "groups")
        yield table

    def _numbers(self, positions: Sequence[int], names: Sequence[str]) -> tuple[Floats, bool]:
        cells = self.cells(positions)
        try:
            # Unlike NumPy's conversion, this refuses "2", and it is twice as fast.
            values, has_gaps = np.frombuffer(struct.pack(f"{len(cells)}d", *cells)), False
        except struct.error:
            if not set(map(type, cells)) <= _NUMERIC:
                raise self._not_numbers(cells, names) from None
            values, has_gaps = np.array(cells, dtype=np.float64), True
        return values.reshape(len(self.rows), len(names)), has_gaps

    def _not_numbers(self, cells: list[Any], names: Sequence[str]) -> InvalidError:
        faults = []
        for column, name in enumerate(names):
            kinds = list(map(type, cells[column :: len(names)]))
            if wrong := set(kinds) - _NUMERIC:
                row = min(map(kinds.index, wrong))
                faults.append((self.place(row), name, cells[row * len(names) + column]))
        return not_numbers(faults)

    def _scalars(self, position: int, option: str) -> list[object]:
        cells = self.cells([position])
        if {list, dict} & set(map(type, cells)):
            raise InvalidError(
                "invalid_id", f'The column that "{option}" names must hold strings or numbers.'
            )
        return cells


class ListSource(_ObjectSource):
    def __init__(self, rows: list[Any]) -> None:
        _check_all(rows, list, "a list")
        self.rows, self.width = rows, len(rows[0])
        if set(map(len, rows)) != {self.width}:
            row = next(row for row, cells in enumerate(rows) if len(cells) != self.width)
            fault = f"has {counted(len(rows[row]), 'value')}, but rows[0] has {self.width}"
            raise InvalidError(
                "ragged_rows",
                f"rows[{row}] {fault}. Give every row the same length, with null for a gap.",
                [Cause(("rows", row), fault)],
            )

    def cells(self, positions: Sequence[int]) -> list[Any]:
        if list(positions) == list(range(self.width)):
            return list(chain.from_iterable(self.rows))
        return _pick(self.rows, positions)


class RecordSource(_ObjectSource):
    columns: list[str]

    def __init__(self, rows: list[Any]) -> None:
        _check_all(rows, dict, "a record")
        self.rows, self.columns = rows, list(rows[0])
        if len(set(map(len, rows))) > 1:
            # A key that the first record lacks is still a column, and must not vanish unnoticed.
            known = set(map(fold, self.columns))
            later = {fold(key): key for key in dict.fromkeys(chain.from_iterable(rows))}
            self.columns += [key for folded, key in later.items() if folded not in known]
        self.width = len(self.columns)

    def cells(self, positions: Sequence[int]) -> list[Any]:
        names = [self.columns[position] for position in positions]
        try:
            return _pick(self.rows, names)
        except KeyError:
            return list(self._cells_by_loose_names(names))

    def _cells_by_loose_names(self, names: list[str]) -> Iterator[Any]:
        matches: dict[tuple[str, ...], list[str]] = {}
        for row, record in enumerate(self.rows):
            keys = tuple(record)
            if keys not in matches:
                place = self.place(row)
                found = require_columns(names, keys, place.text, place.loc)
                matches[keys] = [keys[position] for position in found]
            yield from map(record.__getitem__, matches[keys])


def not_numbers(faults: Sequence[tuple[Place, str, object]]) -> InvalidError:
    """Name every column that holds something else, from the first such cell of each."""
    causes = [
        Cause((*place.loc, name), f"{place.text}, column {quote(name)}, has {quote(value)}")
        for place, name, value in faults[:MAX_CAUSES]
    ]
    return InvalidError(
        "not_a_number",
        f"Not all numbers: {listing((name for _, name, _ in faults), 50)} "
        f"({'; '.join(cause.message for cause in causes[:3])}). Send features as plain finite "
        'numbers, and name any other column in "ignore", "target" or "id".',
        causes,
    )


def _pick(rows: list[Any], keys: Sequence[int | str]) -> list[Any]:
    picked = map(itemgetter(*keys), rows)
    return list(picked if len(keys) == 1 else chain.from_iterable(picked))


def _check_all(rows: list[Any], kind: type, name: str) -> None:
    if set(map(type, rows)) != {kind}:
        row = next(row for row, cells in enumerate(rows) if type(cells) is not kind)
        fault = f"is {quote(rows[row])}, but rows[0] is {name}"
        raise InvalidError(
            "mixed_rows",
            f"rows[{row}] {fault}. Send every row in the same form.",
            [Cause(("rows", row), fault)],
        )
