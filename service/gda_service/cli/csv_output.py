"""Write predictions as CSV, a batch at a time."""

import sys
from collections.abc import Sequence

import polars as pl

from gda_service.cli.escaping import inert, printable
from gda_service.cli.running import write
from gda_service.core.types import Label
from gda_service.schemas.scoring import Prediction
from gda_service.tables.labels import label_text


class CsvOutput:
    """Any identifier, the label, each class's probability, and any extras."""

    def __init__(
        self, classes: Sequence[Label], id_name: str | None, extras: Sequence[str]
    ) -> None:
        self._on_terminal = sys.stdout.isatty()
        self._cells = {label: self._cell(label) for label in classes}
        self._id_name = id_name
        self._fields = list(dict.fromkeys(["probabilities", *extras, "n_missing"]))
        self._has_header = False

    def write(self, reply: Prediction, ids: Sequence[object] | None) -> None:
        columns: list[tuple[str, pl.Series]] = []
        if self._id_name is not None and ids:
            columns.append((self._id_name, pl.Series(list(map(self._cell, ids)), dtype=pl.String)))
        columns.append(("label", pl.Series(list(map(self._cells.get, reply.labels)))))
        for field in self._fields:
            if (values := getattr(reply, field, None)) is None:
                continue
            if getattr(values, "ndim", 1) == 1:
                columns.append((field, pl.Series(values)))
                continue
            prefix = "p" if field == "probabilities" else field
            names = (f"{prefix}_{label_text(label)}" for label in self._cells)
            columns += zip(names, map(pl.Series, values.T), strict=True)
        if not self._has_header:
            _write_rows([pl.Series([self._cell(name)]) for name, _ in columns])
            self._has_header = True
        _write_rows([series for _, series in columns])

    def _cell(self, value: object) -> str | None:
        if value is None:
            return None
        text = inert(value) if isinstance(value, str) else label_text(value)
        return printable(text) if self._on_terminal else text


def _write_rows(columns: Sequence[pl.Series]) -> None:
    # Polars allows no name twice, and an identifier may be called anything.
    frame = pl.DataFrame({str(at): series for at, series in enumerate(columns)})
    write(frame.write_csv(include_header=False).encode())
