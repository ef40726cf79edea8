"""Rows in any form, read as batches of `Table`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gda_service.budget import (
    BYTES_PER_CELL,
    FEWER_ROWS,
    OPERATIONS_PER_CELL_READ,
    Budget,
)
from gda_service.core.encoding import Encoding
from gda_service.core.types import Floats, Label
from gda_service.errors import Cause, InvalidError, counted
from gda_service.schemas.rows import ColumnOptions, LabelOptions
from gda_service.settings import Limits
from gda_service.tables.arrays import ArraySource, load_npy
from gda_service.tables.cell_reader import CellReader
from gda_service.tables.csv.cells import LateTextLabelError
from gda_service.tables.files import WORKBOOKS, File, Format
from gda_service.tables.json.lines import NdjsonSource
from gda_service.tables.json.rows import json_source
from gda_service.tables.labels import Labels, check_same_type
from gda_service.tables.layout import plan
from gda_service.tables.read_ahead import read_ahead
from gda_service.tables.survey import survey
from gda_service.tables.table import Source, Table, no_rows


class Meter(NamedTuple):
    """What each row will cost its reader, so that too many are refused before they are read."""

    budget: Budget
    operations: float = 0
    reply_cells: int = 0


@dataclass(slots=True)
class Dataset:
    """Rows, with the options that say what their columns are. It can be read more than once."""

    rows: object  # a `File`, a `Source`, an array, or lists or records of JSON's values
    options: ColumnOptions
    limits: Limits
    labels: object = None  # a list with one for each row, unless a column has them
    n_read: int = field(default=0, init=False)  # rows, in the latest reading
    _n_rows: int = field(default=0, init=False)  # 0 if the format does not say
    _labels_are_text: bool = field(default=False, init=False)

    @property
    def n_unread(self) -> int:
        """The rows that are known to be still to come."""
        return max(self._n_rows - self.n_read, 0)

    @property
    def drops_unlabelled(self) -> bool:
        return getattr(self.options, "unlabelled", None) == "drop"

    @property
    def has_labels(self) -> bool:
        named = (getattr(self.options, name, None) for name in ("target", "label"))
        return any(each is not None for each in (self.labels, *named))

    def tables(
        self, meter: Meter, encoding: Encoding | None, classes: Sequence[Label] = ()
    ) -> Iterator[Table]:
        """For a new model, or for one that has `encoding` and `classes`.

        There is at least one table, and every cell is a number, a level's code or a gap.
        """
        options = self.options
        source = self.open(encoding is None or len(options.features or encoding.cell_names) == 1)
        layout = plan(source, options, encoding, classes)
        layout.labels_are_text = self._labels_are_text
        self.n_read, self._n_rows = 0, source.n_rows or 0
        n_cells = len(encoding.cell_names if encoding else layout.features)
        n_id_cells = 0
        self._charge(meter, 0, n_cells, n_id_cells)
        meter.budget.reserve(source.working_bytes)
        if encoding is None:
            reader, tables = survey(source, layout, options, meter.budget)
        else:
            reader = CellReader(encoding, layout, source.cells_are_text)
            tables = source.tables(reader.layout)
        tables = map(reader.complete, tables)
        is_large = isinstance(self.rows, File) and self.rows.is_on_disk
        for table in read_ahead(tables) if is_large else tables:
            if table.faults:
                raise table.fault_error(getattr(options, "missing", None), encoding is None)
            self.n_read += len(table)
            n_id_cells += _cells_to_echo(table.ids) if table.ids else 0
            self._charge(meter, len(table), len(table.features), n_id_cells)
            yield table
        if not self.n_read:
            raise no_rows()

    def labelled(
        self, meter: Meter, encoding: Encoding | None = None, classes: Sequence[Label] = ()
    ) -> Iterator[Table]:
        """Like `tables`, for rows that must have labels."""
        options = self.options
        assert isinstance(options, LabelOptions)
        self._check_labels_given(options)
        for table in self.tables(meter, encoding, classes):
            weights = options.weights if isinstance(options.weights, str) else "weight"
            table.role_names = options.target or "label", weights
            if self.labels is not None:
                table.labels = Labels.of_values(self._share_of(table, self.labels, "labels"))
            if options.label is not None:
                one = Labels.of_values([options.label]).like(classes)
                table.labels = one[np.zeros(len(table), np.intp)]
            if isinstance(options.weights, list):
                table.weights = np.array(self._share_of(table, options.weights, "weights"))
            if table.weights is not None:
                _check_weights(table, table.weights)
            if classes and table.labels:
                check_same_type(table.labels.distinct, classes)
            yield table

    def inferring_label_type[T](self, read: Callable[[], T]) -> T:
        """Call `read`, which reads text labels with no model to say what type they have.

        The first batch decides. In the rare case that a later one disagrees, all are read as text.
        """
        try:
            return read()
        except LateTextLabelError:
            self._labels_are_text = True
        return read()

    def open(self, flat_is_a_column: bool = True) -> Source:
        """`flat_is_a_column` says whether a flat list is many rows of one feature, or one row."""
        if isinstance(self.rows, File):
            source = _file_source(self.rows, self.options, flat_is_a_column)
        elif isinstance(self.rows, Source):
            source = self.rows
        else:
            source = json_source(self.rows, flat_is_a_column)
        # Besides the features there may be a label, a weight, an identifier and a group.
        if source.width > self.limits.max_features + 4:
            self.limits.check("max_features", source.width, "columns", "Send fewer.")
        return source

    def _charge(self, meter: Meter, n_rows: int, width: int, n_id_cells: int) -> None:
        """For the latest rows. Those that are known to follow must be affordable too."""
        per_row = meter.operations + OPERATIONS_PER_CELL_READ * width
        if meter.reply_cells:
            n_cells = (self.n_read + self.n_unread) * meter.reply_cells + n_id_cells
            meter.budget.reserve_reply(n_cells, FEWER_ROWS)
        meter.budget.spend(n_rows * per_row, FEWER_ROWS, later=self.n_unread * per_row)

    def _check_labels_given(self, options: LabelOptions) -> None:
        n_given = sum(each is not None for each in (self.labels, options.target, options.label))
        if isinstance(self.rows, File) and (not n_given or isinstance(options.weights, list)):
            raise InvalidError(
                "no_labels",
                'With a file, name the column of labels in "target", and any of weights in '
                '"weights". If all the rows are of one class, give it as "label".',
            )
        if n_given != 1:
            raise InvalidError(
                "labels_twice" if n_given else "no_labels",
                'Give either "labels", a list with one per row; or "target", the name of their '
                'column; or "label", the class of all the rows.',
            )

    def _share_of(self, table: Table, values: object, name: str) -> list[object]:
        """The latest table's part of a list that has an item for each row."""
        if isinstance(values, list) and len(values) == self._n_rows:
            return values[self.n_read - len(table) : self.n_read]
        fault = f"has {counted(len(values), 'item')}" if isinstance(values, list) else None
        fault = fault or "is not a list"
        raise InvalidError(
            "wrong_length",
            f'"{name}" {fault}, for {counted(self._n_rows, "row")}. Send a list with one per row.',
            [Cause((name,), fault)],
        )


def _file_source(file: File, options: ColumnOptions, flat_is_a_column: bool) -> Source:
    """The libraries that read files are imported on first use, to keep start-up short."""
    match file.format:
        case Format.NPY:
            return ArraySource(load_npy(file), flat_is_a_column)
        case Format.NDJSON:
            return NdjsonSource(file)
        case Format.CSV:
            from gda_service.tables.csv.source import CsvSource

            return CsvSource(file, options)
        case found if found in WORKBOOKS:
            from gda_service.tables.binary.workbook import WorkbookSource

            return WorkbookSource(file, options)
    from gda_service.tables.binary.arrow_files import ArrowFileSource

    return ArrowFileSource(file)


def _cells_to_echo(ids: Sequence[object]) -> int:
    return len(ids) + sum(len(each) for each in ids if isinstance(each, str)) // BYTES_PER_CELL


def _check_weights(table: Table, weights: Floats) -> None:
    # Counts must stay exact in a double, and must not underflow in a product.
    wrong = (weights < 0) | (weights > 1e15) | ((weights > 0) & (weights < 1e-100))
    if wrong.any():
        row = int(wrong.argmax())
        place = table.place(row)
        raise InvalidError(
            "invalid_weight",
            f"The weight of {place.text} is {weights[row]:g}. A weight counts copies of a row: "
            "send 0, or a number from 1e-100 to 1e15.",
            [Cause(place.loc, "has an invalid weight")],
        )
