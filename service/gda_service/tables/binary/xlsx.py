"""One sheet of an Excel workbook."""

import re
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
from gda_service.tables.binary.xlsx_formulas import column_number, uncalculated_columns
from gda_service.tables.csv.cells import LabelReader
from gda_service.tables.csv.grid import HEAD_ROWS, GridSource, Row, with_roles
from gda_service.tables.files import File
from gda_service.tables.json.rows import doubles, pick
from gda_service.tables.names import find_columns
from gda_service.tables.table import Layout, Table

_CELLS_AT_ONCE = 500_000
# XML spends about this many times JSON's bytes on the same cells.
_XML_BYTES_PER_JSON_BYTE = 4
# Both match only cells with content: one that is merely formatted closes its own tag.
_WIDE_COLUMN = re.compile(rb""" r=["']([A-Z]{2,7})[0-9]+["'][^>/]*>""")
_LATE_ROW = re.compile(rb""" r=["'][A-Z]{1,7}([0-9]{4,10})["'][^>/]*>""")


class XlsxSource(GridSource):
    unit = "row"

    def __init__(self, file: File, options: ColumnOptions) -> None:
        with _opened(file) as archive:
            _check_size(archive, file.limits)
            with file.open() as stream, CalamineWorkbook.from_filelike(stream) as workbook:
                sheet, self._cells = _sheet(workbook, options.sheet)
            head = self._rows(0, (options.header_row or 0) + HEAD_ROWS)
            super().__init__(head, options.header_row, ".")
            self._uncalculated = uncalculated_columns(archive, sheet, self.header_number)

    def tables(self, layout: Layout) -> Iterator[Table]:
        used = {*layout.numeric_positions, layout.target, layout.id, layout.groups}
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
def _opened(file: File) -> Iterator[zipfile.ZipFile]:
    try:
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
    ):
        raise file.unreadable("Save it as one .xlsx workbook, with no password") from None


def _text(cell: object) -> str:
    """A number's shortest exact spelling, so that nothing is lost on the way through text."""
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else str(cell)


def _sheet(
    workbook: CalamineWorkbook, wanted: str | None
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
    # With errors as text, #DIV/0! is refused, where as an empty cell it would pass for a gap.
    return found[0].name, found[0].to_python(skip_empty_area=False, preserve_errors=True)


def _check_size(archive: zipfile.ZipFile, limits: Limits) -> None:
    """A small file can unpack to a huge one, or put one cell so far out that the grid is huge."""
    size = sum(member.file_size for member in archive.infolist()) / _XML_BYTES_PER_JSON_BYTE
    remedy = "Save it as CSV, which may be far larger."
    limits.check("max_json_bytes", size, "bytes in a quarter of the unpacked workbook", remedy)
    for name in archive.namelist():
        xml = archive.read(name)
        width = max(map(column_number, set(_WIDE_COLUMN.findall(xml))), default=1)
        if width > 1:  # Columns A to Z, all the way down, are within the default limit.
            height = max(map(int, set(_LATE_ROW.findall(xml))), default=1)
            limits.check("max_request_cells", width * height, "cells in a sheet", remedy)
