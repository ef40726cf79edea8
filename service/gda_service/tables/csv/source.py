"""Comma-, semicolon- and tab-separated text: its layout, and its rows a block at a time."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise

from gda_service.errors import UnreadableError
from gda_service.schemas.rows import ColumnOptions
from gda_service.tables import text
from gda_service.tables.csv.blocks import BlockReader, Parsed
from gda_service.tables.csv.cells import LabelReader, Mark, evident_mark, is_number, is_value
from gda_service.tables.csv.grid import HEAD_ROWS, GridSource, Row, numeric_cells
from gda_service.tables.files import File
from gda_service.tables.read_ahead import map_ahead
from gda_service.tables.table import Layout, Place, Table

_DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ","}
_HEAD_CHARACTERS = 1 << 16
_EXCEL_HINT = re.compile(r'"?sep=([,;\t])"?\n')


class CsvSource(GridSource):
    def __init__(self, file: File, options: ColumnOptions) -> None:
        self._file = file
        sample, wanted = "", (options.header_row or 0) + 3
        for block in text.text_blocks(file, _HEAD_CHARACTERS):
            sample += block
            if sample.count("\n") >= wanted or len(sample) > 2 * text.LONGEST_LINE:
                break
        if hint := _EXCEL_HINT.match(sample):
            self._delimiter, sample = hint[1], sample[hint.end() - 1 :]
        else:
            self._delimiter = _DELIMITERS.get(options.delimiter or "") or _find_delimiter(sample)
        # Where cells are separated by semicolons, a point usually separates thousands.
        self.points_are_usual = self._delimiter != ";" or ";" not in sample
        self._head = _head(sample, self._delimiter, (options.header_row or 0) + HEAD_ROWS)
        self._head_lines = sample.split("\n", self._head[-1].number if self._head else 0)
        super().__init__(self._head, options.header_row, options.decimal)
        header = [row for row in self._head if row.number == self.header_number]
        self._first_line = (
            self.header_number + 1 + sum("".join(row.cells).count("\n") for row in header)
        )
        self._first_line += bool(hint) and not header

    def tables(self, layout: Layout) -> Iterator[Table]:
        labels = LabelReader(layout.classes, layout.listed, layout.labels_are_text)
        if self.mark is None:
            below = [row for row in self._head if row.number >= self._first_line]
            self.mark = evident_mark(numeric_cells(below, layout))
        reader = BlockReader(layout, self.width, self._delimiter, labels.missing_texts[1:])
        blocks, line = self._data_blocks(), self._first_line
        if self.width == 1:
            blocks = _without_trailing_blanks(blocks)

        def attempt(block: str) -> tuple[str, Mark | None, Parsed | None]:
            return block, (mark := self.mark), reader.read(block, mark)

        attempts = (map_ahead if self._file.is_on_disk else map)(attempt, blocks)
        for block, mark, parsed in attempts:
            if mark != self.mark:  # It was read ahead, before the rows above it showed the mark.
                parsed = reader.read(block, self.mark)
            if parsed is None:
                rows, n_lines = self._rows(block, line, (later for later, *_ in attempts))
                table = self.table_of(rows, layout, labels)
            else:
                table, n_lines = parsed.table, len(parsed.table)
                table.place = partial(self._place_below, line)
                table.labels = parsed.labels and labels.read(*parsed.labels)
            line += n_lines
            if table is not None:
                yield table

    def _place_below(self, line: int, row: int) -> Place:
        return self.place(line + row)

    def _data_blocks(self) -> Iterator[str]:
        skipped = self._first_line - 1
        for block in text.text_blocks(self._file):
            if skipped:
                *above, block = block.split("\n", skipped)
                skipped -= len(above)
            if block:
                yield block

    def _rows(self, block: str, line: int, later: Iterator[str]) -> tuple[list[Row], int]:
        """A block's rows and lines. If it ends inside quotes, the next block is read with it."""
        while True:
            # A lone line after the block is a row of its own unless a quote is still open.
            rows = list(_parse(block + "end\n", self._delimiter, line))
            if rows[-1].cells == ["end"]:
                for row, following in pairwise(rows):
                    if following.number > row.number + 1 and any(map(self._holds_rows, row.cells)):
                        raise _unclosed(row.number)
                return rows[:-1], rows[-1].number - line
            if len(block) > 2 * text.LONGEST_LINE or (more := next(later, None)) is None:
                raise _unclosed(rows[-1].number)
            block += more

    def _holds_rows(self, cell: str) -> bool:
        """Whether a cell of several lines is really rows, which two stray quotes have enclosed."""
        lines = [line for line in cell.split("\n") if line.strip()]
        pieces = [piece for line in lines for piece in line.split(self._delimiter)]
        separators = len(pieces) - len(lines)
        return (
            separators >= (len(lines) - 1) * (self.width - 1)
            and len(lines) > 1
            and any(map(is_number, pieces))
        )

    def starts_with_quote(self, line: int) -> bool:
        return self._head_lines[line - 1].startswith('"')


def _parse(block: str, delimiter: str, first_line: int) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(block), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error:
        raise _unclosed(line) from None


def _without_trailing_blanks(blocks: Iterator[str]) -> Iterator[str]:
    """In a single column a blank line is a gap, but only if a row follows it."""
    blank = ""
    for block in blocks:
        if filled := len(block.rstrip()):
            end = block.index("\n", filled) + 1
            yield blank + block[:end]
            blank = block[end:]
        else:
            blank += block


def _head(sample: str, delimiter: str, n_rows: int) -> list[Row]:
    rows: list[Row] = []
    # Under the wrong delimiter a long line is one oversized cell; under the right one, the error
    # comes again when the rows are read.
    with suppress(UnreadableError):
        rows.extend(islice(_parse(sample, delimiter, 1), n_rows))
    return rows


def _find_delimiter(sample: str) -> str:
    """The one that finds the most numbers; of equals, the one that is rarest in ordinary text."""
    lines = [line for line in sample.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    if lines and "," not in lines[0] and all(map(is_value, lines[1:])):
        return ";" if "\t" not in lines[0] else "\t"  # One column, perhaps with decimal commas.

    def evidence(delimiter: str) -> tuple[int, bool]:
        rows = [row.cells[:50] for row in _head(sample, delimiter, 30) if len(row.cells) > 1]
        return sum(is_number(cell) for cells in rows for cell in cells), bool(rows)

    present = [delimiter for delimiter in _DELIMITERS.values() if delimiter in sample] or [","]
    return present[0] if len(present) == 1 else max(present, key=evidence)


def _unclosed(line: int) -> UnreadableError:
    return UnreadableError(
        "invalid_csv",
        f"A quote on line {line} is not closed where its cell ends. Close or remove it; "
        "a quote within a quoted cell is written twice.",
    )
