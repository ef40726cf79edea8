"""Split text into rows of cells, and find what separates them."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, islice

from gda_service.errors import UnreadableError
from gda_service.tables.csv.cells import is_number, is_value
from gda_service.tables.csv.grid import HEAD_ROWS, Row

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "whitespace": " "}
_OFTEN_WITHIN_CELLS = "| "


def find_delimiter(sample: str) -> str:
    """The one that finds the most numbers; of equals, the one that is rarest in ordinary text."""
    lines = [line for line in sample.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    if lines and "," not in lines[0] and all(map(is_value, lines[1:])):
        return ";" if "\t" not in lines[0] else "\t"  # One column, perhaps with decimal commas.
    present = [delimiter for delimiter in DELIMITERS.values() if delimiter in sample] or [","]
    if len(present) == 1:
        return present[0]

    def evidence(delimiter: str) -> tuple[int, bool]:
        rows = [row for row in head(sample, delimiter, 30) if len(row.cells) > 1]
        if delimiter in _OFTEN_WITHIN_CELLS and not _is_table(rows, len(lines), delimiter):
            return 0, False
        return sum(is_number(cell) for row in rows for cell in row.cells[:50]), bool(rows)

    return max(present, key=evidence)


def _is_table(rows: list[Row], n_lines: int, delimiter: str) -> bool:
    """Whether most lines have as many cells as a header above them, with no other delimiter."""
    widths = [row.extent if delimiter == " " else len(row.cells) for row in rows]
    usual = max(widths, key=widths.count, default=0)
    table = [row for row, width in zip(rows, widths, strict=True) if usual - 1 <= width <= usual]
    first = next(dropwhile(lambda row: row.is_comment, table), None)
    if first is None or 2 * len(table) < min(n_lines, 30):
        return False
    is_whole = all(is_number(cell) or not set(",;|").intersection(cell) for cell in first.cells)
    return is_whole or (delimiter == "|" and not first.has_values)


def parse(block: str, delimiter: str, first_line: int) -> Iterator[Row]:
    block = block.replace("\t", " ") if delimiter == " " else block
    reader = csv.reader(io.StringIO(block), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error:
        raise unclosed(line) from None


def head(sample: str, delimiter: str, n_rows: int) -> list[Row]:
    rows: list[Row] = []
    # Under the wrong delimiter a long line is one oversized cell; under the right one, the error
    # comes again when the rows are read.
    with suppress(UnreadableError):
        rows.extend(islice(parse(sample, delimiter, 1), n_rows))
    return rows


def unclosed(line: int) -> UnreadableError:
    return UnreadableError(
        "invalid_csv",
        f"A quote on line {line} is not closed where its cell ends. Close or remove it; "
        "a quote within a quoted cell is written twice.",
    )
