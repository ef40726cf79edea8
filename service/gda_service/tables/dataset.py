"""The one path from a payload to tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from gda_service.core.types import Floats, Label
from gda_service.errors import Cause, InvalidError, counted
from gda_service.schemas.rows import ColumnOptions, LabelOptions
from gda_service.tables.arrays import ArraySource, all_finite, load_npy
from gda_service.tables.csv.cells import LateTextLabelError
from gda_service.tables.csv.grid import no_rows
from gda_service.tables.files import Format
from gda_service.tables.json.lines import NdjsonSource
from gda_service.tables.json.rows import json_source
from gda_service.tables.labels import Labels, check_same_type, is_exact
from gda_service.tables.layout import plan
from gda_service.tables.payload import Payload
from gda_service.tables.read_ahead import read_ahead
from gda_service.tables.table import Layout, Source, Table

Options = TypeVar("Options", bound=ColumnOptions)
T = TypeVar("T")


def row_options(payload: Payload, schema: type[Options]) -> Options:
    """The options that came with rows."""
    labelled = issubclass(schema, LabelOptions)
    return payload.options(schema, besides=("rows", "labels") if labelled else ("rows",))


def bare_matrix(payload: Payload, width: int) -> Floats | None:
    """The rows, if they are all that was sent and need nothing done: no options, names or gaps."""
    fields = payload.fields()
    rows = fields.get("rows") if len(fields) == 1 and not payload.query else None
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (width,) and all_finite(rows):
        return rows
    return None


def read_tables(
    payload: Payload,
    options: ColumnOptions,
    features: tuple[str, ...] | None,
    classes: Sequence[Label] = (),
) -> Iterator[Table]:
    """Rows for a new model, or for one that has `features` and `classes`."""
    flat_is_a_column = features is None or len(options.features or features) == 1
    source = open_source(payload, options, flat_is_a_column)
    layout = plan(source, options, features, classes)
    if layout.has_roles and _needs_exact_integers(
        payload.fields().get("rows"), source.width, layout
    ):
        source = json_source(payload.fields(plainly=True)["rows"], flat_is_a_column)
    tables = checked_tables(source, layout, options)
    return (
        read_ahead(tables) if payload.is_spooled and payload.format is not Format.JSON else tables
    )


def checked_tables(source: Source, layout: Layout, options: ColumnOptions) -> Iterator[Table]:
    """At least one table, and none with a cell that is not a number."""
    table = None
    for table in source.tables(layout):
        if table.faults:
            raise table.fault_error(
                getattr(options, "missing", "error"), isinstance(options, LabelOptions)
            )
        yield table
    if table is None:
        raise no_rows()


def read_labelled(
    payload: Payload,
    options: LabelOptions,
    features: tuple[str, ...] | None = None,
    classes: Sequence[Label] = (),
) -> Iterator[Table]:
    """Like `read_tables`, for rows that must have labels."""
    listed = payload.fields().get("labels")
    if payload.format is not Format.JSON and (
        options.target is None or isinstance(options.weights, list)
    ):
        raise InvalidError(
            "no_labels",
            'With a file, name the column of labels in "target", and any of weights in "weights".',
        )
    if (listed is None) == (options.target is None):
        raise InvalidError(
            "no_labels" if listed is None else "labels_twice",
            'Give either "labels", a list with one per row, or "target", the name of their column.',
        )
    for table in read_tables(payload, options, features, classes):
        weights = options.weights if isinstance(options.weights, str) else "weight"
        table.role_names = options.target or "label", weights
        if listed is not None:
            table.labels = Labels.of_values(_one_per_row(listed, "labels", table))
        if isinstance(options.weights, list):
            table.weights = np.array(_one_per_row(options.weights, "weights", table))
        if table.weights is not None:
            _check_weights(table, table.weights)
        if classes and table.labels:
            check_same_type(table.labels.distinct, classes)
        yield table


def typing_labels(operation: Callable[[Payload], T]) -> Callable[[Payload], T]:
    """For operations that read a file with no model to say what type its labels have.

    The first batch decides, and in the rare case that a later one disagrees, all is read again.
    """

    @wraps(operation)
    def run(payload: Payload) -> T:
        try:
            return operation(payload)
        except LateTextLabelError:
            payload.labels_are_text = True
        return operation(payload)

    return run


def open_source(payload: Payload, options: ColumnOptions, flat_is_a_column: bool) -> Source:
    """The libraries that read files are imported on first use, to keep start-up short."""
    source: Source
    match payload.format:
        case Format.JSON:
            source = json_source(payload.fields().get("rows"), flat_is_a_column)
        case Format.NPY:
            source = ArraySource(load_npy(payload), flat_is_a_column)
        case Format.NDJSON:
            source = NdjsonSource(payload)
        case Format.CSV:
            from gda_service.tables.csv.source import CsvSource

            source = CsvSource(payload, options)
        case Format.XLSX:
            from gda_service.tables.binary.xlsx import XlsxSource

            source = XlsxSource(payload, options)
        case Format.PARQUET | Format.ARROW:
            from gda_service.tables.binary.arrow import ArrowSource

            source = ArrowSource(payload)
    # Besides the features there may be a label, a weight, an identifier and a group.
    if source.width > payload.limits.max_features + 4:
        payload.limits.check("max_features", source.width, "columns", "Send fewer.")
    return source


def _needs_exact_integers(rows: Any, width: int, layout: Layout) -> bool:
    """An array of doubles would turn the identifier 7 into 7.0, and round very long ones."""
    if not isinstance(rows, np.ndarray):
        return False
    if layout.id is not None or layout.groups is not None:
        return True
    return layout.target is not None and not is_exact(rows.reshape(-1, width)[:, layout.target])


def _one_per_row(values: object, field: str, table: Table) -> list[object]:
    if isinstance(values, list) and len(values) == len(table):
        return values
    fault = f"has {counted(len(values), 'item')}" if isinstance(values, list) else "is not a list"
    raise InvalidError(
        "wrong_length",
        f'"{field}" {fault}, for {counted(len(table), "row")}. Send a list with one per row.',
        [Cause((field,), fault)],
    )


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
