"""Split text into rows of cells, and find what separates them."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, islice

from gda_service.errors import UnreadableError
from gda_service.tables.csv.cells import is_number, is_value
from gda_service.tables.csv.grid import HEAD_ROWS, Row

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "whitespace": " "}
_ROWS_TO_JUDGE = 30


def find_delimiter(sample: str) -> str:
    """Of tab, semicolon and comma, the one that finds the most numbers; of equals, the first.

    Pipes and spaces are often within cells, so they are tried only if that one gives no table.
    """
    lines = [line for line in sample.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    if lines and "," not in lines[0] and all(map(is_value, lines[1:])):
        return ";" if "\t" not in lines[0] else "\t"  # One column, perhaps with decimal commas.

    def evidence(delimiter: str) -> tuple[int, bool, int]:
        rows = [row for row in head(sample, delimiter, _ROWS_TO_JUDGE) if len(row.cells) > 1]
        n_numbers = sum(is_number(cell) for row in rows for cell in row.cells[:50])
        # In a table of text alone, the right one splits the most rows alike.
        alike = Counter(len(row.cells) for row in rows if not n_numbers)
        return n_numbers, bool(rows), max(alike.values(), default=0)

    present = [delimiter for delimiter in "\t;," if delimiter in sample] or [","]
    usual = present[0] if len(present) == 1 else max(present, key=evidence)
    others = [delimiter for delimiter in ("|" if "\t" in sample else "| ") if delimiter in sample]
    if not others or _table_start(sample, usual):
        return usual
    for delimiter in others:
        if start := _table_start(sample, delimiter):
            # A title splits at its spaces too, so against numbers found it takes a row of names.
            are_names = not (start.has_values or usual in "".join(start.cells))
            if are_names or not evidence(usual)[0]:
                return delimiter
    return usual


def _table_start(sample: str, delimiter: str) -> Row | None:
    """A row of names, or the very first row, from which it splits most lines alike."""
    filled = (row for row in head(sample, delimiter, HEAD_ROWS) if row.extent)
    rows = list(islice(dropwhile(lambda row: row.is_comment, filled), _ROWS_TO_JUDGE))
    widths = [row.extent if delimiter == " " else len(row.cells) for row in rows]
    usual = max(reversed(widths), key=widths.count, default=0)
    # Row names have no cell in the header.
    table = [row for row, n in zip(rows, widths, strict=True) if max(usual - 1, 2) <= n <= usual]
    if 2 * len(table) <= len(rows):
        return None
    # With no numbers below it, a later row may just be words with spaces between them.
    are_names = not table[0].has_values and any(row.has_values for row in table)
    return table[0] if table[0] is rows[0] or are_names else None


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
