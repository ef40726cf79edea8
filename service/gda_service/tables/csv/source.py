"""Delimited text: its layout, and its rows a block at a time."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from gda_service.schemas.rows import ColumnOptions
from gda_service.tables import text
from gda_service.tables.csv.blocks import BlockReader, Parsed
from gda_service.tables.csv.cells import LabelReader, Mark, evident_mark, is_number
from gda_service.tables.csv.delimiters import DELIMITERS, find_delimiter, head, parse, unclosed
from gda_service.tables.csv.grid import HEAD_ROWS, GridSource, Row, numeric_cells
from gda_service.tables.files import File
from gda_service.tables.read_ahead import map_ahead
from gda_service.tables.table import Layout, Place, Table

_HEAD_CHARACTERS = 1 << 16
_FEWEST_COUNTED_ROWS = 5
_EXCEL_HINT = re.compile(r'"?sep=([,;\t|])"?\n')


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
            self._delimiter = DELIMITERS.get(options.delimiter or "") or find_delimiter(sample)
        # Where cells are separated by semicolons, a point usually separates thousands.
        self.points_are_usual = self._delimiter != ";" or ";" not in sample
        self._head = head(sample, self._delimiter, (options.header_row or 0) + HEAD_ROWS)
        self._head_lines = sample.split("\n", self._head[-1].number if self._head else 0)
        super().__init__(self._head, options.header_row, options.decimal)
        header = [row for row in self._head if row.number == self.header_number]
        self._first_line = (
            self.header_number + 1 + sum("".join(row.cells).count("\n") for row in header)
        )
        self._first_line += bool(hint) and not header

    def tables(self, layout: Layout) -> Iterator[Table]:
        self.check_header(layout)
        labels = LabelReader(layout.classes, layout.listed, layout.labels_are_text)
        if self.mark is None:
            below = [row for row in self._head if row.number >= self._first_line]
            self.mark = evident_mark(numeric_cells(below, layout))
        reader = BlockReader(layout, self.columns or (), self.width, self._delimiter)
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
            rows = list(parse(block + "end\n", self._delimiter, line))
            if rows[-1].cells == ["end"]:
                for row, following in pairwise(rows):
                    if following.number > row.number + 1 and any(map(self._holds_rows, row.cells)):
                        raise unclosed(row.number)
                return rows[:-1], rows[-1].number - line
            if len(block) > 2 * text.LONGEST_LINE or (more := next(later, None)) is None:
                raise unclosed(rows[-1].number)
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

    def are_row_names(self, rows: Sequence[Row]) -> bool:
        """R quotes them unless told not to. Then only 1, 2, 3 and so on tells them from data."""
        counts_up = all(row.cells[0].strip() == str(n) for n, row in enumerate(rows, 1))
        # Between commas, the extra cell may be a decimal part.
        if counts_up and len(rows) >= _FEWEST_COUNTED_ROWS and self._delimiter != ",":
            return True
        return all(self._head_lines[row.number - 1].startswith('"') for row in rows)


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
