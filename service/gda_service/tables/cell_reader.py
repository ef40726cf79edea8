"""Complete a table: categories become codes, vectors numbers, and the markers of a gap NaN."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from gda_service.core.encoding import Column, Encoding, Marker, level_key
from gda_service.core.types import Floats, Ints, Label
from gda_service.schemas.base import MAX_LABEL_LENGTH
from gda_service.tables.arrays import all_finite
from gda_service.tables.csv.cells import MISSING_TEXTS, SPREADSHEET_ERRORS, is_number
from gda_service.tables.json.rows import NUMERIC, doubles
from gda_service.tables.labels import parse_label
from gda_service.tables.names import tidy
from gda_service.tables.table import Cells, Fault, Layout, Table

_A_LEVEL = f"a number, a boolean or text of up to {MAX_LABEL_LENGTH} characters"
# Markers this large are the limits of a type, and each program prints them to its own precision.
_HUGE = 1e19


def gap_texts(na_values: Sequence[Marker] | None) -> frozenset[str]:
    return frozenset(level_key(_level(marker, False)) for marker in na_values or ())


def marker_numbers(na_values: Sequence[Marker] | None) -> list[float]:
    return [float(text.replace(",", ".")) for text in map(str, na_values or ()) if is_number(text)]


def unmarked(values: Floats, markers: Sequence[float]) -> Floats:
    for marker in markers:
        with np.errstate(over="ignore"):
            found = (values == marker) | (values == float(np.float32(marker)))
            if abs(marker) > _HUGE:
                found |= np.abs(values / marker - 1) < 1e-5
        values = np.where(found, np.nan, values) if found.any() else values
    return values


class CellReader:
    """Reads the columns of `encoding`, at the positions that `layout` has as its features."""

    def __init__(self, encoding: Encoding, layout: Layout, cells_are_text: bool) -> None:
        self._encoding, self._cells_are_text = encoding, cells_are_text
        self._markers = marker_numbers(encoding.na_values)
        self._others: list[int] = []  # the columns that are read as `texts`
        self.layout = layout
        if encoding.na_values:
            self.layout = replace(layout, gap_texts=gap_texts(encoding.na_values))
        if not encoding.is_plain:
            # With no label, such a line is what pandas writes for a row that this model can score.
            is_scorable = layout.target is None and all(c.has_gaps for c in encoding.columns)
            self.layout = replace(self.layout, keeps_empty_rows=is_scorable)
            self._split()

    def _split(self) -> None:
        encoding, positions = self._encoding, self.layout.positions
        starts = encoding.cell_starts.tolist()
        # In plain lists, a vector's numbers may stand in the row itself.
        is_flat = len(positions) > len(encoding.names)
        numbers, texts, self._number_cells = list[int](), [], list[int]()
        for j, column in enumerate(encoding.columns):
            first = starts[j] if is_flat else j
            if column.kind == "number" or (is_flat and column.size):
                numbers += positions[first : first + column.size]
                self._number_cells += range(starts[j], starts[j + 1])
            else:
                texts.append(positions[first])
                self._others.append(j)
        names = tuple(encoding.cell_names[cell] for cell in self._number_cells)
        self.layout = replace(self.layout, features=names, positions=numbers, texts=texts)

    def complete(self, table: Table) -> Table:
        """In place. Cells that cannot be read are added to its faults."""
        table.encoding = self._encoding
        if self._markers:
            table.values = unmarked(table.values, self._markers)
        if self._others:
            self._add_others(table)
        if self._markers or self._others:
            table.has_gaps = not all_finite(table.values)
        return table

    def _add_others(self, table: Table) -> None:
        encoding, starts = self._encoding, self._encoding.cell_starts
        values, new_levels = np.empty((len(table), starts[-1]), order="F"), dict[int, list[Label]]()
        values[:, self._number_cells] = table.values
        for j, cells in zip(self._others, table.texts, strict=True):
            column, start = encoding.columns[j], starts[j]
            try:
                if column.size:
                    vectors = _vectors(cells, column.size)
                    values[:, start : starts[j + 1]] = unmarked(vectors, self._markers)
                else:
                    values[:, start] = self._codes(cells, column, new_levels.setdefault(j, []))
            except _WrongCellError as wrong:
                wanted = f"a list of {column.size:,} finite numbers" if column.size else _A_LEVEL
                fault = Fault(table.place(wrong.args[0]), encoding.names[j], wrong.args[1], wanted)
                table.faults, values[:, start : starts[j + 1]] = [*table.faults, fault], 0
        table.features, table.values, table.texts = encoding.cell_names, values, ()
        table.new_levels = {j: levels for j, levels in new_levels.items() if levels}

    def _codes(self, cells: Cells | Floats, column: Column, new: list[Label]) -> Floats:
        """Levels that the column lacks are added to `new`."""
        if not isinstance(cells, Cells):
            raise _WrongCellError(0, [])
        with suppress(KeyError, TypeError):
            known = np.fromiter(
                map(column.codes.__getitem__, cells.values), np.float64, len(cells.values)
            )
            return known if cells.codes is None else known[cells.codes]
        try:
            distinct, at = cells.coded()
        except TypeError:
            rows = enumerate(cells.values)
            raise _WrongCellError(*next(r for r in rows if type(r[1]) in (list, dict))) from None
        by_key, codes = dict(column.codes_by_key), np.full(len(distinct), np.nan)
        by_number = _by_number(column)
        for k, cell in enumerate(distinct):
            if cell is None:
                continue
            if not _can_be_level(cell):
                raise _WrongCellError(_first(at, k), cell)
            key = level_key(level := _level(cell, self._cells_are_text))
            if key not in by_key and by_number and is_number(key):
                key = by_number.get(float(key.replace(",", ".")), key)
            if key not in by_key:
                # A model that was fitted to a file has learnt those marks as gaps.
                is_marked = level in MISSING_TEXTS and (self._cells_are_text or column.has_gaps)
                if is_marked or not key or key in self.layout.gap_texts:
                    continue
                by_key[key] = len(by_key)
                new.append(level)
            codes[k] = by_key[key]
        return np.asarray(codes[at])


class _WrongCellError(Exception):
    """Its arguments are the row and the cell."""


def _by_number(column: Column) -> dict[float, str]:
    """The keys of its fractions, which other formats spell otherwise: 1.5, 1.50 or 1,5."""
    keys = [key for key in column.codes_by_key if ("." in key or "," in key) and is_number(key)]
    by_number = {float(key.replace(",", ".")): key for key in keys}
    return by_number if len(by_number) == len(keys) else {}


def _first(codes: Ints, code: int) -> int:
    return int((codes == code).argmax())


def _can_be_level(cell: object) -> bool:
    if isinstance(cell, str):
        return len(cell) <= MAX_LABEL_LENGTH and cell not in SPREADSHEET_ERRORS
    return isinstance(cell, int) or (isinstance(cell, float) and not math.isinf(cell))


def _level(cell: Label | float, is_text: bool) -> Label:
    """As a label would be kept, but that a fraction is text, and NaN empty."""
    if isinstance(cell, str):
        whole = parse_label(cell, int) if is_text and cell.strip()[-1:].isdigit() else None
        return tidy(cell) if whole is None else whole
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < 2**63
        return int(cell) if is_whole else "" if math.isnan(cell) else _shortest(cell)
    return cell if abs(cell) < 2**63 else str(cell)


def _shortest(number: float) -> str:
    """A single's 0.1 is not a double's."""
    is_single = abs(number) < 1e38 and float(np.float32(number)) == number
    return str(np.float32(number)) if is_single else repr(number)


def _vectors(cells: Cells | Floats, size: int) -> Floats:
    """(N, size), with NaN for a null in place of a list or within one."""
    if isinstance(cells, Cells):
        gap = [math.nan] * size
        rows = [gap if cell is None else cell for cell in cells.by_row()]
        rows = rows if size > 1 else [row if type(row) is list else [row] for row in rows]
        for at, row in enumerate(rows):
            if type(row) is not list or len(row) != size:
                raise _WrongCellError(at, row)
        flat = list(chain.from_iterable(rows))
        if (values := doubles(flat)) is None:
            for at, number in enumerate(flat):
                if type(number) not in NUMERIC:
                    raise _WrongCellError(at // size, number)
            values = np.array(flat, dtype=np.float64)
        cells = values.reshape(len(rows), size)
    elif cells.shape[1] != size:
        if not (is_gap := np.isnan(cells).all(axis=1)).all():
            raise _WrongCellError(int(is_gap.argmin()), [])
        cells = np.full((len(cells), size), np.nan)
    if not all_finite(cells) and (infinite := np.isinf(cells).any(axis=1)).any():
        raise _WrongCellError(int(infinite.argmax()), math.inf)
    return cells
