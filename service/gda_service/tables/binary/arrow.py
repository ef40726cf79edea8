"""Arrow's record batches, whose columns have their own types. Parquet and frames become these."""

import math
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from gda_service.core.types import Floats
from gda_service.errors import InvalidError, quote
from gda_service.schemas.base import MAX_LABEL_LENGTH
from gda_service.tables.arrays import find_gaps
from gda_service.tables.labels import Labels
from gda_service.tables.table import (
    CELLS_AT_ONCE,
    Cells,
    Fault,
    Layout,
    Source,
    Table,
    numbered_from,
)

# A key in the metadata of a schema whose columns are those of a plain matrix.
MADE_UP_NAMES = b"gda-service:matrix"
_MOST_JOINED = 1000
_DOUBLE = pa.float64()
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


class ArrowSource(Source):
    columns: list[str]

    def __init__(self, schema: Any) -> None:
        self.columns, self.width = schema.names, len(schema.names)
        self.has_own_names = MADE_UP_NAMES not in (schema.metadata or {})
        self._types = schema.types
        self._dates = [j for j, field in enumerate(schema) if _is_temporal(field)]
        self._batch_rows = rows_at_once(self.width)
        self._indexes: list[object] = []
        with suppress(KeyError, TypeError, ValueError):
            self._indexes += orjson.loads(schema.metadata[b"pandas"])["index_columns"]

    def index_columns(self) -> Sequence[int]:
        return [j for j, name in enumerate(self.columns) if name in self._indexes]

    def declared_categories(self) -> Sequence[int]:
        """Such as pandas' categoricals and R's factors."""
        return [j for j, kind in enumerate(self._types) if pa.types.is_dictionary(kind)]

    def declared_dates(self) -> Sequence[int]:
        return self._dates

    def maybe_not_numbers(self, positions: Sequence[int]) -> Sequence[int]:
        kinds = self._types
        return [j for j in positions if kinds[j] != _DOUBLE and not _is_numeric(kinds[j])]

    def _tables_of(self, batches: Iterable[Any], layout: Layout) -> Iterator[Table]:
        start = 0
        for batch in self._evened(batches):
            yield self._table(batch, start, layout)
            start += batch.num_rows

    def _evened(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Writers choose any size of batch, and each costs us about as much as a thousand rows."""
        waiting: list[Any] = []
        n_waiting, step = 0, self._batch_rows
        lists = [j for j, kind in enumerate(self._types) if is_list_type(kind)]
        for batch in batches:
            if lists and batch.num_rows:
                lengths = (pc.mean(pc.list_value_length(batch.column(j))).as_py() for j in lists)
                step = rows_at_once(self.width + sum(length or 0 for length in lengths))
            for start in range(0, batch.num_rows, step):
                waiting.append(batch.slice(start, step))
                n_waiting += waiting[-1].num_rows
                if 2 * n_waiting >= step or len(waiting) == _MOST_JOINED:
                    yield waiting[0] if len(waiting) == 1 else pa.concat_batches(waiting)
                    waiting, n_waiting = [], 0
        if waiting:
            yield pa.concat_batches(waiting)

    def _table(self, batch: Any, start: int, layout: Layout) -> Table:
        place, faults = numbered_from(start), []

        def numeric(positions: list[int]) -> Floats:
            if not positions:
                return np.empty((batch.num_rows, 0))
            columns = [batch.column(position) for position in positions]
            for at, column in enumerate(columns):
                if column.type == _DOUBLE:
                    continue
                if column.null_count == len(column):
                    columns[at] = pa.nulls(len(column), _DOUBLE)
                elif not _is_numeric(column.type):
                    row = int(np.from_dlpack(column.is_valid().cast(pa.uint8())).argmax())
                    value = (
                        column[row].cast(pa.string()).as_py()
                        if is_text_type(column.type)
                        else f"a {column.type}"
                    )
                    faults.append(Fault(place(row), self.columns[positions[at]], value))
                    columns[at] = column.is_valid().cast(_DOUBLE)
                else:
                    columns[at] = column.cast(_DOUBLE, safe=False)
            block = pa.RecordBatch.from_arrays(columns, names=list(map(str, positions)))
            values: Floats = block.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            return values

        table = Table(layout.features, numeric(list(layout.positions)), False, place)
        if layout.weights is not None:
            table.weights = numeric([layout.weights])[:, 0]
        table.faults = faults
        find_gaps(table)
        if layout.target is not None:
            encoded = self._plain(batch, layout.target).dictionary_encode(null_encoding="encode")
            distinct = Labels.of_values(_scalars(encoded.dictionary)).like(layout.classes)
            table.labels = distinct[np.from_dlpack(encoded.indices).astype(np.intp)]
        if layout.id is not None:
            table.ids = self._identifiers(batch, layout.id)
        if layout.groups is not None:
            table.groups = self._identifiers(batch, layout.groups)
        table.texts = [self._cells(batch, position) for position in layout.texts]
        return table

    def _identifiers(self, batch: Any, position: int) -> list[object]:
        """Exactly, so that no two become one."""
        column = batch.column(position)
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        convert: Callable[[Any], object]
        if pa.types.is_decimal(kind) and kind.scale <= 0:
            convert = int
        elif pa.types.is_decimal(kind) and kind.precision > sys.float_info.dig:
            convert = "{:f}".format
        elif kind == pa.uuid():
            convert = str
        elif kind == pa.binary(16):
            convert = _text_or_uuid
        else:
            return _scalars(self._plain(batch, position))
        return [None if value is None else convert(value) for value in column.to_pylist()]

    def _plain(self, batch: Any, position: int) -> Any:
        """A column of values that JSON has: numbers, booleans or text, which dates become."""
        column = batch.column(position)
        encoded = pa.types.is_dictionary(column.type)
        values = column.dictionary if encoded else column
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = self._converted(batch, position, values)
            longest = pc.max(pc.utf8_length(values)).as_py() if is_text_type(values.type) else 0
            if (longest or 0) <= MAX_LABEL_LENGTH:
                return values.take(column.indices) if encoded else values
        raise InvalidError(
            "invalid_column",
            f"The column {quote(self.columns[position])} must hold numbers, booleans, or text of "
            f"up to {MAX_LABEL_LENGTH} characters.",
        )

    def _cells(self, batch: Any, position: int) -> Cells | Floats:
        """A type that JSON does not have is shown as a record, which no column may hold."""
        column = batch.column(position)
        if is_list_type(column.type):
            return _vectors(column)
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            if not pa.types.is_dictionary(column.type):
                is_keyed = is_text_type(column.type) or pa.types.is_primitive(column.type)
                column = (
                    column if is_keyed else self._converted(batch, position)
                ).dictionary_encode()
            # A dictionary may be shared by a whole file, and be far longer than this batch.
            indices = column.indices.cast(pa.int64()).fill_null(-1)
            present, codes = np.unique(np.from_dlpack(indices), return_inverse=True)
            values = column.dictionary
            if values.type == pa.string_view():  # Polars' text, which `take` does not know.
                values = values.cast(pa.large_string())
            values = values.take(pa.array(present[present >= 0]))
            values = self._converted(batch, position, values)
            if is_text_type(values.type):
                values = pc.utf8_slice_codeunits(values, 0, MAX_LABEL_LENGTH + 1)
            return Cells([None] * int(present[0] < 0) + _scalars(values), codes)
        return Cells([{}] * int(batch.num_rows))

    def _converted(self, batch: Any, position: int, values: Any = None) -> Any:
        """A column, or some of its `values`, as numbers, booleans or text, which dates become."""
        values = batch.column(position) if values is None else values
        if brackets := _interval_brackets(batch.field(position), values.type):
            values = _interval_texts(values, brackets)
        return values.cast(_plain_type(values.type))


class FrameSource(ArrowSource):
    """A pandas, Polars or Arrow table."""

    def __init__(self, frame: Any) -> None:
        self._frame = arrow_table(frame)
        super().__init__(self._frame.schema)
        self.n_rows = self._frame.num_rows

    def tables(self, layout: Layout) -> Iterator[Table]:
        return self._tables_of(self._frame.to_batches(), layout)


def arrow_table(frame: Any) -> Any:
    try:
        return pa.table(frame)
    except OverflowError as error:
        raise InvalidError(
            "invalid_frame",
            "The frame cannot be read: it has an integer beyond 64 bits. If that is an identifier, "
            "make its column text or decimal.",
        ) from error
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InvalidError(
            "invalid_frame",
            f"The frame cannot be read: {str(error)[:300]}. Give each column one type and its own "
            "name, and collect a lazy frame first.",
        ) from error


def rows_at_once(n_cells: float) -> int:
    return max(int(CELLS_AT_ONCE / (2 * max(n_cells, 1))), 1)


def _vectors(column: Any) -> Cells | Floats:
    """An array if its lists are numbers, and equally long. Otherwise reading it finds the fault."""
    lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
    if len(lengths) != 1 or not (lengths[0] and _is_numeric(column.type.value_type)):
        return Cells(column.to_pylist())
    numbers = column.flatten().cast(_DOUBLE, safe=False).fill_null(math.nan)
    values: Floats = np.from_dlpack(numbers).reshape(-1, lengths[0])
    if not column.null_count:
        return values
    with_gaps = np.full((len(column), lengths[0]), np.nan)
    with_gaps[np.from_dlpack(column.is_valid().cast(pa.uint8())) > 0] = values
    return with_gaps


def _is_temporal(field: Any) -> bool:
    """Unless pandas is loaded, only the field says what one of its own types is."""
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    is_period = "pandas.period" in (extension, getattr(field.type, "extension_name", None))
    return is_period or pa.types.is_temporal(field.type)


def is_list_type(kind: Any) -> bool:
    types = pa.types
    return any(
        test(kind) for test in (types.is_list, types.is_large_list, types.is_fixed_size_list)
    )


def _is_numeric(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_numeric(kind.value_type)
    types = pa.types
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    return any(test(kind) for test in tests)


def is_text_type(kind: Any) -> bool:
    return pa.types.is_dictionary(kind) or kind in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
    )


def _plain_type(kind: Any) -> Any:
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return kind
    return _DOUBLE if _is_numeric(kind) else pa.large_string()


def _interval_brackets(field: Any, kind: Any) -> str | None:
    """For what `pandas.cut` gives. Unless pandas is loaded, only the field says what that is."""
    if getattr(kind, "extension_name", None) == "pandas.interval":
        return _BRACKETS[kind.closed]
    about = field.metadata or {}
    if about.get(b"ARROW:extension:name") == b"pandas.interval" and pa.types.is_struct(kind):
        with suppress(KeyError, TypeError, ValueError):
            return _BRACKETS[orjson.loads(about[b"ARROW:extension:metadata"])["closed"]]
    return None


def _interval_texts(values: Any, brackets: str) -> Any:
    """As pandas writes them in CSV."""
    ends = getattr(values, "storage", values).to_pylist()
    opening, closing = brackets[0], brackets[1]
    texts = [each and f"{opening}{each.get('left')}, {each.get('right')}{closing}" for each in ends]
    return pa.array(texts, pa.large_string())


def _text_or_uuid(value: bytes) -> str:
    """A UUID that has no type of its own is 16 bytes, which are never all ASCII in a real one."""
    is_text = value.isascii() and value.decode().isprintable()
    return value.decode() if is_text else str(uuid.UUID(bytes=value))


def _scalars(column: Any) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if pa.types.is_floating(column.type):
        return [None if value is None or math.isnan(value) else value for value in values]
    return values
