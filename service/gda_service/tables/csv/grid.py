"""Tables as people lay them out, in rows of text cells: what CSV and spreadsheets share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, product, takewhile, zip_longest
from typing import NamedTuple

import numpy as np

from gda_service.core.types import Floats
from gda_service.errors import Cause, InvalidError, counted, quote
from gda_service.tables.csv.cells import (
    LabelReader,
    Mark,
    evident_mark,
    has_two_readings,
    is_value,
    numbers,
)
from gda_service.tables.labels import coded
from gda_service.tables.names import default_names
from gda_service.tables.table import Cells, Fault, Layout, Place, Source, Table, no_rows

HEAD_ROWS = 100


class Row(NamedTuple):
    number: int  # of the line on which it starts, from 1
    cells: Sequence[str]

    @property
    def extent(self) -> int:
        """Up to its last filled cell."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1].strip():
            extent -= 1
        return extent

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not is_value(self.cells[0])

    @property
    def has_values(self) -> bool:
        return any(map(is_value, filter(str.strip, self.cells)))


class GridSource(Source):
    """Finds the header, and reads cells by the rules for text."""

    cells_are_text = True
    unit = "line"  # what a row is called in messages
    points_are_usual = True  # whether 1.234 is a number below two, unless shown otherwise

    def __init__(self, head: Sequence[Row], header_row: int | None, mark: Mark | None) -> None:
        """`head` has the first rows, and `mark` is None if the decimal mark is yet to be seen."""
        self.mark = mark
        self._below_found_header: list[Row] = []
        filled = [row for row in head if row.extent]
        if not filled:
            raise no_rows()
        if header_row == 0:
            self.header_number, self.width = 0, max(row.extent for row in filled)
            self._first_rows = filled
            return
        header = _find_header(filled) if header_row is None else self._row_at(filled, header_row)
        below = [row for row in filled if row.number > header.number]
        self._first_rows, self._below_found_header = below, below if header_row is None else []
        columns = [cell.strip() for cell in header.cells[: header.extent]]
        if self._omits_row_names(header, below):
            columns.insert(0, "")
        self.header_number, self.columns, self.width = header.number, columns, len(columns)
        self.hint = (
            f" The header was read from {self.unit} {header.number}; if it is elsewhere, set "
            '"header_row" to that number, or to 0 if there is none.'
        )

    def maybe_not_numbers(self, positions: Sequence[int]) -> Sequence[int]:
        def are_numbers(cells: Sequence[str], mark: Mark) -> bool:
            values, faulty = numbers(cells, mark)
            return faulty is None and not np.isnan(values).all()

        columns = list(zip_longest(*(row.cells for row in self._first_rows), fillvalue=""))
        return [
            j
            for j in positions
            if j >= len(columns)
            or not (are_numbers(columns[j], ".") or are_numbers(columns[j], ","))
        ]

    def check_header(self, layout: Layout) -> None:
        """A first row of data would pass for a header, and be lost."""
        names, target = self.columns or (), layout.target
        # pandas names its columns 0, 1, 2 and so on unless told otherwise.
        numbered = [name for name in names if name]
        if target is None or numbered == list(map(str, range(len(numbered)))):
            return

        # A whole row like the header is refused for that, when it is read.
        rows = (([*map(str.strip, row.cells)], row) for row in self._below_found_header)
        below = [cells for cells, row in rows if cells != names or row.has_values]

        def recurs(j: int) -> bool:
            return any(cells[j : j + 1] == [names[j]] for cells in below)

        looks_like_data = any(is_value(names[j]) for j in layout.positions) or (
            not layout.positions and any(map(recurs, layout.texts))
        )
        if looks_like_data and recurs(target):
            raise InvalidError(
                "no_header",
                f"{quote(names[target])} names the target, and is also one of its values, so "
                f'{self.unit} {self.header_number} looks like data. If it is, set "header_row=0" '
                f'and "target=x{target + 1}". If it has the names, set '
                f'"header_row={self.header_number}".',
            )

    def are_row_names(self, rows: Sequence[Row]) -> bool:
        """Whether the first cells of these rows are."""
        return False

    def _omits_row_names(self, header: Row, below: Sequence[Row]) -> bool:
        """R's `write.table` gives its row names no cell in the header."""
        return (
            bool(below)
            and all(len(row.cells) == len(header.cells) + 1 for row in below)
            and self.are_row_names(below)
            and len({row.cells[0] for row in below}) == len(below)
            and any(row.cells[-1].strip() for row in below)
        )

    def _row_at(self, rows: Sequence[Row], number: int) -> Row:
        if found := [row for row in rows if row.number == number]:
            return found[0]
        raise InvalidError(
            "invalid_option", f'"header_row" is {number}, but no names start on that {self.unit}.'
        )

    def place(self, number: int) -> Place:
        return Place((self.unit, number), f"{self.unit} {number}")

    def table_of(self, rows: Iterable[Row], layout: Layout, labels: LabelReader) -> Table | None:
        """None if all the rows are blank."""
        kept = [row for row in rows if self._is_data(row, layout.keeps_empty_rows)]
        if not kept:
            return None
        columns = list(zip(*(row.cells or [""] for row in kept), strict=False))
        lines = [row.number for row in kept]
        if self.mark is None:
            self.mark = self._decimal_mark(kept, layout)
        faults: list[Fault] = []

        def numeric(position: int, name: str) -> Floats:
            values, faulty = numbers(columns[position], self.mark or ".", layout.gap_texts)
            if faulty is not None:
                faults.append(Fault(self.place(lines[faulty]), name, columns[position][faulty]))
            return values

        parts = map(numeric, layout.positions, layout.features, strict=True)
        values = np.column_stack([np.empty((len(kept), 0)), *parts])
        table = Table(
            layout.features,
            values,
            bool(np.isnan(values).any()),
            lambda row: self.place(lines[row]),
        )
        if layout.weights is not None:
            table.weights = numeric(layout.weights, self.name(layout.weights))
        table.faults = faults
        return with_roles(table, layout, labels, columns.__getitem__)

    def name(self, position: int) -> str:
        return (self.columns or default_names(self.width))[position]

    def _decimal_mark(self, rows: Sequence[Row], layout: Layout) -> Mark | None:
        """The mark that these rows' numbers show; None if they have none."""
        if mark := evident_mark(numeric_cells(rows, layout)):
            return mark
        for row, position in product(rows, layout.numeric_positions):
            if has_two_readings(cell := "".join(row.cells[position : position + 1])):
                if "." in cell and self.points_are_usual:
                    return "."
                place, name = self.place(row.number), self.name(position)
                fault = f"{place.text}, column {quote(name)}, has {quote(cell)}"
                raise InvalidError(
                    "ambiguous_number",
                    f"{fault}, whose mark could be a decimal one or separate thousands, and no "
                    'other number says which. Set "decimal" to that mark, or remove it.',
                    [Cause((*place.loc, name), fault)],
                )
        return None

    def _is_data(self, row: Row, keeps_empty: bool) -> bool:
        if not "".join(row.cells).strip():
            # With one column, a blank row is all that an empty cell leaves.
            return self.width == 1 or (keeps_empty and len(row.cells) >= self.width)
        if len(row.cells) < self.width or "".join(row.cells[self.width :]).strip():
            place = self.place(row.number)
            count = len(row.cells) if len(row.cells) < self.width else row.extent
            fault = (
                f"has {counted(count, 'cell')}, but the table has {counted(self.width, 'column')}"
            )
            raise InvalidError(
                "ragged_rows",
                f"{place.text.capitalize()} {fault}. Give every row a cell for each column, quote "
                f"any that holds the separator, and remove any notes below the table.{self.hint}",
                [Cause(place.loc, fault)],
            )
        # Among numbers it is an error like any other text, but among categories it would be a row.
        if self.width > 1 and self.columns and row.cells[-1].strip() == self.columns[-1]:
            self._refuse_header(row)
        return True

    def _refuse_header(self, row: Row) -> None:
        cells = [cell.strip() for cell in row.cells]
        if cells == self.columns and not row.has_values:
            place, fault = self.place(row.number), "repeats the header"
            detail = f"{place.text.capitalize()} {fault}, as when files are joined. Remove it."
            raise InvalidError("repeated_header", detail, [Cause(place.loc, fault)])


def with_roles(
    table: Table, layout: Layout, labels: LabelReader, column: Callable[[int], Sequence[str]]
) -> Table:
    """Add the columns that are text."""
    if layout.target is not None:
        table.labels = labels.read(*coded(column(layout.target)))
    if layout.id is not None:
        table.ids = identifiers(column(layout.id))
    if layout.groups is not None:
        table.groups = identifiers(column(layout.groups))
    table.texts = [Cells(*coded(column(position))) for position in layout.texts]
    return table


def numeric_cells(rows: Iterable[Row], layout: Layout) -> Iterator[str]:
    positions = layout.numeric_positions
    return (cell for row in rows for j in positions for cell in row.cells[j : j + 1])


def identifiers(cells: Iterable[str | None]) -> list[object]:
    """They stay text: "007" is not 7."""
    return [(cell or "").strip() or None for cell in cells]


def _find_header(rows: Sequence[Row]) -> Row:
    """The row of names just as wide as the table, or else the first that is wide enough."""
    # A comment can be just as wide. It is the header only if no names follow, as NumPy writes it.
    below = list(dropwhile(lambda row: row.is_comment, rows))
    if 1 < len(below) < len(rows) and not below[0].has_values:
        names = below[0].cells[: max(below[0].extent, below[1].extent)]
        rows = below if all(map(str.strip, names[1:])) else rows
    extents = Counter(row.extent for row in rows)
    if len(extents) > 1:
        extents = Counter(row.extent for row in rows if row.has_values) or extents
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    if not any(row.has_values for row in rows):
        # In a table of text alone, every row looks like names.
        return next(row for row in rows if row.extent >= usual)
    before_data = takewhile(lambda row: row.extent < usual or not row.has_values, rows)
    # Titles and remarks are narrower than the table, or at least seldom exactly as wide.
    above = [
        row
        for row in before_data
        if row.extent >= usual or (2 * row.extent > usual and not row.has_values)
    ]
    wide = [row for row in above if row.extent >= usual]
    # A row of data whose numbers are all missing has no values either, but it has empty cells.
    exact = [row for row in wide if row.extent == usual and all(map(str.strip, row.cells[:usual]))]
    # With no row of names at all, the names are numbers, as wavelengths are.
    return (exact or wide or above[::-1] or [next(row for row in rows if row.extent >= usual)])[0]
