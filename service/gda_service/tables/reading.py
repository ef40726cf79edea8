"""The one path from a payload to tables."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from gda_service.core.types import Floats, Label
from gda_service.errors import Cause, InvalidError, counted
from gda_service.schemas.rows import ColumnOptions, LabelOptions
from gda_service.tables.json_rows import json_source
from gda_service.tables.labels import Labels, check_same_type
from gda_service.tables.layout import plan
from gda_service.tables.payload import Payload
from gda_service.tables.table import Layout, Source, Table

Options = TypeVar("Options", bound=ColumnOptions)
_EXACT_IN_A_DOUBLE = 2**53


def row_options(payload: Payload, schema: type[Options]) -> Options:
    """The options that came with rows."""
    labelled = issubclass(schema, LabelOptions)
    return payload.options(schema, besides=("rows", "labels") if labelled else ("rows",))


def read_tables(
    payload: Payload, options: ColumnOptions, features: tuple[str, ...]
) -> Iterator[Table]:
    """Rows for a model that has `features`."""
    source, layout = _open(payload, options, features, ())
    return source.tables(layout)


def read_labelled(
    payload: Payload,
    options: LabelOptions,
    features: tuple[str, ...] | None = None,
    classes: Sequence[Label] = (),
) -> Iterator[Table]:
    """Labelled rows for a new model, or for one that has `features` and `classes`."""
    listed = payload.fields().get("labels")
    if (listed is None) == (options.target is None):
        raise InvalidError(
            "no_labels" if listed is None else "labels_twice",
            'Give either "labels", a list with one per row, or "target", the name of their column.',
        )
    source, layout = _open(payload, options, features, classes)
    for table in source.tables(layout):
        if listed is not None:
            table.labels = Labels.of_values(_one_per_row(listed, "labels", table))
        if isinstance(options.weights, list):
            table.weights = np.array(_one_per_row(options.weights, "weights", table))
        if table.weights is not None:
            _check_weights(table, table.weights)
        if classes and table.labels:
            check_same_type(table.labels.distinct, classes)
        yield table


def _open(
    payload: Payload,
    options: ColumnOptions,
    features: tuple[str, ...] | None,
    classes: Sequence[Label],
) -> tuple[Source, Layout]:
    flat_is_a_column = features is None or len(options.features or features) == 1
    rows = payload.fields().get("rows")
    source = json_source(rows, flat_is_a_column)
    if source.width > payload.limits.max_features:
        payload.limits.check("max_features", source.width, "columns", "Send fewer.")
    layout = plan(source, options, features, classes)
    if isinstance(rows, np.ndarray) and _needs_exact_integers(rows, layout):
        source = json_source(payload.fields(plainly=True)["rows"], flat_is_a_column)
    return source, layout


def _needs_exact_integers(rows: Floats, layout: Layout) -> bool:
    """An array of doubles would turn the identifier 7 into 7.0, and round very long ones."""
    if layout.id is not None or layout.groups is not None:
        return True
    return layout.target is not None and bool(np.abs(rows).max() >= _EXACT_IN_A_DOUBLE)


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
