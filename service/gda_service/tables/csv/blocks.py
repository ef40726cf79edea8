"""Read a block of CSV lines with Polars, where that surely gives what the rules for text would.

A blank or ragged line, or a cell that is not a plain number, leaves the block to be read cell by
cell. Nothing here depends on the blocks before, so several can be read at once.
"""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from gda_service.core.types import Floats, Ints
from gda_service.tables.arrays import all_finite
from gda_service.tables.csv.cells import Mark
from gda_service.tables.csv.grid import identifiers
from gda_service.tables.json.numbers import count_bytes
from gda_service.tables.labels import coded
from gda_service.tables.table import Layout, Table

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
    def __init__(self, layout: Layout, width: int, delimiter: str, gap_texts: list[str]) -> None:
        self._layout, self._width, self._delimiter = layout, width, delimiter
        self._all_are_features = list(layout.positions) == list(range(width))
        numeric = set(layout.numeric_positions)
        # Every column is parsed, even if unused: only then does Polars refuse a long row.
        self._schema = {str(j): pl.Float64 if j in numeric else pl.String for j in range(width)}
        # Looking for "NA" slows Polars, so wait for a block to need it. It is then blanked in every
        # column, which will not do for identifiers: there it is just text.
        echoes_text = layout.id is not None or layout.groups is not None
        self._null_values: list[list[str] | None] = [None] if echoes_text else [None, gap_texts]

    def read(self, text: str, mark: Mark | None) -> Parsed | None:
        layout = self._layout
        if len(text) < _SMALLEST_FOR_POLARS or layout.texts:
            return None
        if text.startswith("\ufeff"):  # Polars would drop it, as if the block were a whole file.
            return None
        if self._delimiter == " " and _UNEVEN_SPACE.search(text):
            return None
        block = text.encode()
        if not self._marks_are_plain(block, mark) or (frame := self._frame(block, mark)) is None:
            return None
        values = (frame if self._all_are_features else frame[:, list(layout.positions)]).to_numpy()
        has_gaps = not all_finite(values)
        if not self._is_faithful(block, frame, values if has_gaps else None):
            return None
        table = Table(layout.features, values, has_gaps)
        if layout.weights is not None:
            table.weights = frame.to_series(layout.weights).to_numpy()
        if layout.id is not None:
            table.ids = identifiers(frame.to_series(layout.id))
        if layout.groups is not None:
            table.groups = identifiers(frame.to_series(layout.groups))
        labels = None if layout.target is None else _coded(frame.to_series(layout.target))
        return Parsed(table, labels)

    def _frame(self, block: bytes, mark: Mark | None) -> pl.DataFrame | None:
        for null_values in self._null_values:
            with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                frame = pl.read_csv(
                    block,
                    has_header=False,
                    schema=self._schema,
                    separator=self._delimiter,
                    quote_char='"' if b'"' in block else None,
                    decimal_comma=mark == ",",
                    null_values=null_values,
                )
                if null_values:
                    self._null_values = [null_values]
                return frame
        return None

    def _marks_are_plain(self, block: bytes, mark: Mark | None) -> bool:
        """Polars cannot weigh the evidence for a mark, and takes a point whatever it is told."""
        if mark == ".":
            return True
        if self._delimiter == ",":
            return mark is None
        return b"." not in block and (mark == "," or b"," not in block)

    def _is_faithful(self, block: bytes, frame: pl.DataFrame, gappy: Floats | None) -> bool:
        """Whether no line was short or blank, no number infinite, and no quote out of place."""
        if frame.height != count_bytes(block, ord("\n")):
            return False
        if gappy is not None and (np.isinf(gappy).any() or np.isnan(gappy).all(axis=1).any()):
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
