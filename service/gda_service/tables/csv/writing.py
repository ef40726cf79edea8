"""Predictions as CSV, in which no spreadsheet finds a formula."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from gda_service.core.types import Ints, Label
from gda_service.tables.labels import label_text

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
# A spreadsheet set to other separators starts a new cell at these, quoted or not. Some read the
# full-width signs as formulas too.
_FORMULA = re.compile(
    r'(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|["\x00-\x08\ufeff])*+[=+\-@\uff1d\uff0b\uff0d\uff20])'
)


def inert(text: str) -> str:
    """With an apostrophe wherever a formula could start. A number, such as -5, is left alone."""
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub("'", text)


class PredictionTable:
    """Any identifier, the label, and then each output; a batch of rows at a time."""

    def __init__(
        self, classes: Sequence[Label], id_name: str | None, escape: Callable[[str], str] = str
    ) -> None:
        """`escape` is applied to every cell of text."""
        self._classes, self._id_name, self._escape = classes, id_name, escape
        self._labels = pl.Series(list(map(self._cell, classes)))
        self._has_header = False

    def lines(
        self, positions: Ints, outputs: Mapping[str, Any], ids: Sequence[object] | None
    ) -> list[bytes]:
        """`positions` are those of the rows' classes. The first call gives the header too."""
        columns: list[tuple[str, pl.Series]] = []
        if self._id_name is not None and ids:
            columns.append((self._id_name, pl.Series(list(map(self._cell, ids)), dtype=pl.String)))
        columns.append(("label", self._labels.gather(positions)))
        for field, values in outputs.items():
            if np.ndim(values) == 1:
                columns.append((field, pl.Series(values)))
                continue
            prefix = "p" if field == "probabilities" else field
            names = (f"{prefix}_{label_text(label)}" for label in self._classes)
            columns += zip(names, map(pl.Series, values.T), strict=True)
        rows = _lines([series for _, series in columns])
        if self._has_header:
            return [rows]
        self._has_header = True
        return [_lines([pl.Series([self._cell(name)]) for name, _ in columns]), rows]

    def _cell(self, value: object) -> str | None:
        if value is None:
            return None
        return self._escape(inert(value) if isinstance(value, str) else label_text(value))


def _lines(columns: Sequence[pl.Series]) -> bytes:
    # Polars allows no name twice, and an identifier may be called anything.
    frame = pl.DataFrame({str(at): series for at, series in enumerate(columns)})
    return frame.write_csv(include_header=False).encode()
