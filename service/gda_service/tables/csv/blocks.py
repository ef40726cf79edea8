"""Read a block of CSV lines with Polars, where that surely gives what the rules for text would.

A blank or ragged line, or a cell that is no number among numbers, leaves the block to be read cell
by cell. Nothing here depends on the blocks before, so several can be read at once.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from gda_service.core.types import Floats, Ints
from gda_service.tables.arrays import all_finite
from gda_service.tables.csv.cells import Mark, numbers
from gda_service.tables.csv.grid import identifiers
from gda_service.tables.json.numbers import count_bytes
from gda_service.tables.labels import coded
from gda_service.tables.table import Cells, Layout, Table

# Below this, starting Polars' reader takes longer than reading cell by cell.
_SMALLEST_FOR_POLARS = 4096
_FEWEST_CODED_BY_POLARS = 5000
# Polars takes every space for a separator, and no tab.
_UNEVEN_SPACE = re.compile(r"\A |[ \n] |\t")


class Parsed(NamedTuple):
    """A block with one row on each line."""

    table: Table  # without its labels and places, which depend on the blocks before
    labels: tuple[list[str | None], Ints] | None  # as `coded` gives them


class BlockReader:
    def __init__(self, layout: Layout, names: Sequence[str], width: int, delimiter: str) -> None:
        self._layout, self._names, self._width, self._delimiter = layout, names, width, delimiter
        self._all_are_features = list(layout.positions) == list(range(width))
        self._numeric = frozenset(layout.numeric_positions)
        # Columns of numbers in which an earlier block had words, such as NA or TRUE.
        self._with_words: frozenset[int] = frozenset()

    def read(self, text: str, mark: Mark | None) -> Parsed | None:
        layout = self._layout
        if len(text) < _SMALLEST_FOR_POLARS:
            return None
        if text.startswith("\ufeff"):  # Polars would drop it, as if the block were a whole file.
            return None
        if self._delimiter == " " and _UNEVEN_SPACE.search(text):
            return None
        block = text.encode()
        if not self._marks_are_plain(block, mark) or (frame := self._frame(block, mark)) is None:
            return None
        if not self._is_faithful(block, frame):
            return None
        frame = self._with_words_read(frame, mark or ".")
        values = np.empty((frame.height, 0))
        if layout.positions:
            values = (frame if self._all_are_features else frame[:, [*layout.positions]]).to_numpy()
        has_gaps = not all_finite(values)
        if has_gaps and np.isinf(values).any():
            return None
        if (has_gaps or not layout.positions) and self._has_row_of_no_data(frame, values):
            return None
        table = Table(layout.features, values, has_gaps)
        table.texts = [Cells(*_coded(frame.to_series(position))) for position in layout.texts]
        if layout.weights is not None:
            table.weights = frame.to_series(layout.weights).to_numpy()
            if np.isinf(table.weights).any():
                return None
        if layout.id is not None:
            table.ids = identifiers(frame.to_series(layout.id))
        if layout.groups is not None:
            table.groups = identifiers(frame.to_series(layout.groups))
        labels = None if layout.target is None else _coded(frame.to_series(layout.target))
        return Parsed(table, labels)

    def _frame(self, block: bytes, mark: Mark | None) -> pl.DataFrame | None:
        # Every column is parsed, even if unused: only then does Polars refuse a long row.
        for plain in (self._numeric - self._with_words, frozenset[int]()):
            with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                return pl.read_csv(
                    block,
                    has_header=False,
                    schema={
                        str(j): pl.Float64 if j in plain else pl.String for j in range(self._width)
                    },
                    separator=self._delimiter,
                    quote_char='"' if b'"' in block else None,
                    decimal_comma=mark == ",",
                )
        return None

    def _with_words_read(self, frame: pl.DataFrame, mark: Mark) -> pl.DataFrame:
        """Numbers that were left as text become doubles. A cell that is neither is infinite."""
        kinds = frame.dtypes
        if not (positions := [j for j in self._numeric if kinds[j] == pl.String]):
            return frame
        texts = (
            pl.nth(positions).str.replace(",", ".", literal=True)
            if mark == ","
            else pl.nth(positions)
        )
        parsed = frame.select(texts.cast(pl.Float64, strict=False)).get_columns()
        for at, (position, column) in enumerate(zip(positions, parsed, strict=True)):
            cells = frame.to_series(position)
            if column.null_count() > cells.null_count():
                self._with_words |= {position}
                rows = column.is_null().arg_true()
                words, codes = _coded(cells.gather(rows))
                read = numbers([word or "" for word in words], mark, self._layout.gap_texts)[0]
                parsed[at] = column.scatter(rows, read[codes])
        return frame.with_columns(parsed)

    def _has_row_of_no_data(self, frame: pl.DataFrame, values: Floats) -> bool:
        """Whether a row that has no number is blank, or is the header again."""
        rows = frame.filter(np.isnan(values).all(axis=1)).select(pl.col(pl.String))
        if not rows.width:
            return bool(np.isnan(values).all(axis=1).any())
        names = self._names or [""] * self._width
        is_idle = (
            pl.col(j).fill_null("").str.strip_chars().is_in(["", names[int(j)]])
            for j in rows.columns
        )
        return bool(rows.select(pl.all_horizontal(is_idle).any()).item())

    def _marks_are_plain(self, block: bytes, mark: Mark | None) -> bool:
        """Polars cannot weigh the evidence for a mark, and takes a point whatever it is told."""
        if mark == ".":
            return True
        if self._delimiter == ",":
            return mark is None
        return b"." not in block and (mark == "," or b"," not in block)

    def _is_faithful(self, block: bytes, frame: pl.DataFrame) -> bool:
        """Whether no line was short or skipped, and no quote out of place."""
        if frame.height != count_bytes(block, ord("\n")):
            return False
        if b'"' in block and not _quotes_enclose_cells(block, self._delimiter):
            return False
        if not frame.to_series(-1).has_nulls():
            return True
        # Polars fills a short line with nulls, so count the separators that are outside cells.
        inside = frame.select(
            pl.col(pl.String).str.count_matches(self._delimiter, literal=True).sum()
        )
        separators = count_bytes(block, ord(self._delimiter)) - sum(
            inside.row(0) if inside.width else ()
        )
        return bool(separators == frame.height * (self._width - 1))


def _quotes_enclose_cells(block: bytes, delimiter: str) -> bool:
    """Whether every quote opens or closes a whole cell. Readers disagree about any other."""
    codes = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    # A block ends with a line feed, which is also what index -1 finds before its first cell.
    outside = codes[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    is_boundary = (outside == ord(delimiter)) | (outside == ord("\n"))
    return len(quotes) % 2 == 0 and bool(is_boundary.all())


def _coded(column: pl.Series) -> tuple[list[str | None], Ints]:
    if len(column) < _FEWEST_CODED_BY_POLARS:
        return coded(column.to_list())
    column = column.fill_null("")
    distinct = column.unique(maintain_order=True)
    codes = column.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
    return distinct.to_list(), codes
