"""One sheet of an Excel or OpenDocument workbook."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gda_service.errors import InvalidError, listing, quote
from gda_service.schemas.rows import ColumnOptions
from gda_service.settings import Limits
from gda_service.tables.binary.workbook_size import SAVE_AS_CSV, check_size
from gda_service.tables.binary.xlsx_formulas import uncalculated_columns
from gda_service.tables.csv.cells import LabelReader
from gda_service.tables.csv.grid import HEAD_ROWS, GridSource, Row, with_roles
from gda_service.tables.files import File, Format
from gda_service.tables.json.rows import doubles, pick
from gda_service.tables.names import find_columns
from gda_service.tables.table import Layout, Table

_CELLS_AT_ONCE = 500_000
_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")  # what an .xls file starts with


class WorkbookSource(GridSource):
    unit = "row"

    def __init__(self, file: File, options: ColumnOptions) -> None:
        with _opened(file) as archive:
            if archive:
                check_size(archive, file.limits)
            with file.open() as stream, CalamineWorkbook.from_filelike(stream) as workbook:
                sheet, self._cells = _sheet(workbook, options.sheet, file.limits)
            head = self._rows(0, (options.header_row or 0) + HEAD_ROWS)
            super().__init__(head, options.header_row, ".")
            self._uncalculated = (
                uncalculated_columns(archive, sheet, self.header_number) if archive else {}
            )

    def tables(self, layout: Layout) -> Iterator[Table]:
        self.check_header(layout)
        used = {*layout.numeric_positions, *layout.texts, layout.target, layout.id, layout.groups}
        if cells := [cell for column, cell in self._uncalculated.items() if column in used]:
            raise InvalidError(
                "uncalculated_formula",
                f"The workbook does not hold the results of its formulas, such as in the cell "
                f"{listing(cells)}: the program that wrote it could not calculate them. Open it in "
                'a spreadsheet, recalculate and save it; or write values, or "ignore" the column.',
            )
        labels = LabelReader(layout.classes, layout.listed, layout.labels_are_text)
        step = max(_CELLS_AT_ONCE // len(self._cells[0]), 1)
        for start in range(self.header_number, len(self._cells), step):
            table = self._from_numbers(start, self._cells[start : start + step], layout, labels)
            table = table or self.table_of(self._rows(start, start + step), layout, labels)
            if table is not None:
                yield table

    def _from_numbers(
        self, start: int, rows: Sequence[Sequence[object]], layout: Layout, labels: LabelReader
    ) -> Table | None:
        """The usual case, in which every feature's cell holds a number and nothing lies outside."""
        positions = layout.numeric_positions
        if not positions or len(rows[0]) != self.width:
            return None
        if (flat := doubles(pick(rows, positions))) is None:
            return None
        numbers = flat.reshape(len(rows), -1)
        values = numbers[:, : len(layout.positions)]
        table = Table(layout.features, values, False, lambda row: self.place(start + row + 1))
        table.weights = None if layout.weights is None else numbers[:, -1]
        return with_roles(table, layout, labels, lambda j: [_text(row[j]) for row in rows])

    def _rows(self, start: int, end: int) -> list[Row]:
        rows = enumerate(self._cells[start:end], start=start + 1)
        return [Row(number, list(map(_text, cells))) for number, cells in rows]


@contextmanager
def _opened(file: File) -> Iterator[zipfile.ZipFile | None]:
    """Its archive, which the old Excel format does not have."""
    try:
        if file.format is Format.XLS:
            with file.open() as stream:
                # Under this name, a newer workbook would escape the checks on its size.
                if stream.read(len(_COMPOUND_FILE)) != _COMPOUND_FILE or zipfile.is_zipfile(stream):
                    raise zipfile.BadZipFile
            yield None
            return
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            # Of workbooks joined end to end, only the last would be read.
            if min((member.header_offset for member in archive.infolist()), default=0):
                raise zipfile.BadZipFile
            yield archive
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        EOFError,
        NotImplementedError,
        RuntimeError,
        ValueError,
    ):
        raise file.unreadable(
            "Save it as one .xlsx workbook, with no password; or if it is text, send it as CSV"
        ) from None


def _text(cell: object) -> str:
    """A number's shortest exact spelling, so that nothing is lost on the way through text."""
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else str(cell)


def _sheet(
    workbook: CalamineWorkbook, wanted: str | None, limits: Limits
) -> tuple[str, Sequence[Sequence[object]]]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        chosen = [names[at] for at in find_columns([wanted], names) if at is not None]
    else:
        chosen = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    loaded = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in chosen]
    found = [sheet for sheet in loaded if sheet.height] or loaded[:1]
    if len(found) != 1:
        fault = "has several sheets with data" if found else f"has no sheet {quote(wanted)}"
        raise InvalidError(
            "which_sheet", f'The workbook {fault}. Set "sheet" to one of {listing(names)}.'
        )
    n_cells = (found[0].total_height + 1) * (found[0].total_width + 1)
    limits.check("max_request_cells", n_cells, "cells in a sheet", SAVE_AS_CSV)
    # With errors as text, #DIV/0! is refused, where as an empty cell it would pass for a gap.
    return found[0].name, found[0].to_python(skip_empty_area=False, preserve_errors=True)
