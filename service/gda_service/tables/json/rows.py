"""Sources for the forms that `rows` takes in JSON: a matrix, lists of any cells, and records."""

import copy
import math
import struct
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from gda_service.core.types import Floats
from gda_service.errors import Cause, InvalidError, counted, quote
from gda_service.tables.arrays import ArraySource, find_gaps
from gda_service.tables.csv.cells import is_marked
from gda_service.tables.json.records import UniformRecords
from gda_service.tables.labels import Labels, is_exact
from gda_service.tables.names import fold, require_columns
from gda_service.tables.table import Cells, Fault, Layout, Place, Source, Table, json_place

_NUMBERS = {float, int, bool}
NUMERIC = {*_NUMBERS, type(None)}
_HEAD_ROWS = 100


def json_source(rows: object, flat_is_a_column: bool) -> Source:
    """`flat_is_a_column` says whether a flat list is many rows of one feature, or a single row."""
    if isinstance(rows, np.ndarray):
        return ArraySource(rows, flat_is_a_column, whole=True)
    if isinstance(rows, UniformRecords):
        return UniformRecordSource(rows)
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


class _ObjectSource(Source):
    """Rows whose cells are Python objects."""

    n_rows: int
    place: Callable[[int], Place]

    @abstractmethod
    def cells(self, positions: Sequence[int]) -> list[Any]:
        """Those columns of every row, row by row."""

    def tables(self, layout: Layout) -> Iterator[Table]:
        faults: list[Fault] = []
        values = self._numbers(layout.positions, layout.features, faults, layout.gap_texts)
        table = Table(layout.features, values, False, self.place, faults=faults)
        if not faults:
            find_gaps(table)
        if layout.target is not None:
            table.labels = self._labels(layout.target)
        if layout.weights is not None:
            table.weights = self._numbers([layout.weights], ["weights"], faults)[:, 0]
            table.faults = faults or table.faults
        if layout.id is not None:
            table.ids = self._scalars(layout.id, "id")
        if layout.groups is not None:
            table.groups = self._scalars(layout.groups, "groups")
        table.texts = list(map(self._column, layout.texts))
        yield table

    def maybe_not_numbers(self, positions: Sequence[int]) -> Sequence[int]:
        cells, width = self._head(positions), len(positions)
        if set(map(type, cells)) <= _NUMBERS:
            return ()
        kinds = (set(map(type, cells[at::width])) - {type(None)} for at in range(width))
        return [j for j, kind in zip(positions, kinds, strict=True) if not kind or kind - _NUMBERS]

    @abstractmethod
    def _head(self, positions: Sequence[int]) -> list[Any]:
        """Like `cells`, for the first rows."""

    def _column(self, position: int) -> Cells:
        return Cells(self.cells([position]))

    def _labels(self, position: int) -> Labels:
        values, codes = self._column(position)
        labels = Labels.of_values(list(values))
        return labels if codes is None else labels[codes]

    def _numbers(
        self,
        positions: Sequence[int],
        names: Sequence[str],
        faults: list[Fault],
        gap_texts: frozenset[str] = frozenset(),
    ) -> Floats:
        cells = self.cells(positions)
        if (values := doubles(cells)) is None:
            if gap_texts:
                cells = [None if is_marked(cell, gap_texts) else cell for cell in cells]
            if not set(map(type, cells)) <= NUMERIC:
                faults += self._faults(cells, names)
                cells = [cell if type(cell) in NUMERIC else math.inf for cell in cells]
            values = np.array(cells, dtype=np.float64)
        return values.reshape(self.n_rows, len(names))

    def _faults(self, cells: list[Any], names: Sequence[str]) -> Iterator[Fault]:
        for column, name in enumerate(names):
            kinds = list(map(type, cells[column :: len(names)]))
            if wrong := set(kinds) - NUMERIC:
                row = min(map(kinds.index, wrong))
                yield Fault(self.place(row), name, cells[row * len(names) + column])

    def _scalars(self, position: int, option: str) -> list[object]:
        cells = self.cells([position])
        if {list, dict} & set(map(type, cells)):
            raise InvalidError(
                "invalid_id", f'The column that "{option}" names must hold strings or numbers.'
            )
        return cells


class ListSource(_ObjectSource):
    def __init__(self, rows: list[Any], place: Callable[[int], Place] = json_place) -> None:
        self.n_rows, self.place = len(rows), place
        _check_all(rows, list, "a list", place)
        self.rows, self.width = rows, len(rows[0])
        if set(map(len, rows)) != {self.width}:
            row = next(row for row, cells in enumerate(rows) if len(cells) != self.width)
            fault = f"has {counted(len(rows[row]), 'value')}, but {place(0).text} has {self.width}"
            raise InvalidError(
                "ragged_rows",
                f"{place(row).text} {fault}. Give every row the same length, with null for a gap.",
                [Cause(place(row).loc, fault)],
            )

    def cells(self, positions: Sequence[int]) -> list[Any]:
        if list(positions) == list(range(self.width)):
            return list(chain.from_iterable(self.rows))
        return pick(self.rows, positions)

    def _head(self, positions: Sequence[int]) -> list[Any]:
        return pick(self.rows[:_HEAD_ROWS], positions)


class RecordSource(_ObjectSource):
    columns: list[str]

    def __init__(self, rows: list[Any], place: Callable[[int], Place] = json_place) -> None:
        self.n_rows, self.place = len(rows), place
        _check_all(rows, dict, "a record", place)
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
            return pick(self.rows, names)
        except KeyError:
            return list(self._cells_by_loose_names(names))

    def _head(self, positions: Sequence[int]) -> list[Any]:
        head = copy.copy(self)
        head.rows = self.rows[:_HEAD_ROWS]
        return head.cells(positions)

    def _cells_by_loose_names(self, names: list[str]) -> Iterator[Any]:
        matches: dict[tuple[str, ...], list[str]] = {}
        for row, record in enumerate(self.rows):
            keys = tuple(record)
            if keys not in matches:
                place = self.place(row)
                found = require_columns(names, keys, place.text, place.loc)
                matches[keys] = [keys[position] for position in found]
            yield from map(record.__getitem__, matches[keys])


class UniformRecordSource(_ObjectSource):
    """Records whose numbers are in an array already."""

    def __init__(self, records: UniformRecords, place: Callable[[int], Place] = json_place) -> None:
        self._records, self.place = records, place
        self.columns, (self.n_rows, self.width) = records.columns, records.values.shape

    def cells(self, positions: Sequence[int]) -> list[Any]:
        (position,) = positions
        return list(self._column(position).by_row())

    def _column(self, position: int) -> Cells:
        return self._records.cells(position)

    def _head(self, positions: Sequence[int]) -> list[Any]:
        has_text = {
            j
            for j, (values, codes) in self._records.objects.items()
            if codes is not None and any(type(values[code]) is str for code in codes[:_HEAD_ROWS])
        }
        return ["" if j in has_text else 0 for j in positions]

    def _labels(self, position: int) -> Labels:
        column = self._records.values[:, position]
        if position in self._records.objects or not is_exact(column):
            return super()._labels(position)
        return Labels.of_array(column)

    def _numbers(
        self,
        positions: Sequence[int],
        names: Sequence[str],
        faults: list[Fault],
        gap_texts: frozenset[str] = frozenset(),
    ) -> Floats:
        values = self._records.values.take(positions, axis=1)
        for j, position in enumerate(positions):
            if position in self._records.objects:
                values[:, j] = super()._numbers([position], [names[j]], faults, gap_texts)[:, 0]
        return values


def doubles(cells: Sequence[object]) -> Floats | None:
    """None unless all are numbers. NumPy's conversion would take "2", and is half as fast."""
    try:
        return np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
    except struct.error:
        return None


def pick(rows: Sequence[Any], keys: Sequence[int | str]) -> list[Any]:
    """Those cells of every row, row by row."""
    if not keys:
        return []
    picked = map(itemgetter(*keys), rows)
    return list(picked if len(keys) == 1 else chain.from_iterable(picked))


def _check_all(rows: list[Any], kind: type, name: str, place: Callable[[int], Place]) -> None:
    if set(map(type, rows)) != {kind}:
        row = next(row for row, cells in enumerate(rows) if type(cells) is not kind)
        fault = f"is {quote(rows[row])}, where {name} belongs"
        raise InvalidError(
            "mixed_rows",
            f"{place(row).text} {fault}. Send every row in the same form.",
            [Cause(place(row).loc, fault)],
        )
