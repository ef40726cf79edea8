"""Data frames, and arrays that have labels beside them, as Arrow streams."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gda_service.client.bodies import CHUNK_BYTES, Options, is_distributed, pieces
from gda_service.client.transport import Body
from gda_service.errors import InvalidError, counted
from gda_service.tables.binary.arrow import MADE_UP_NAMES, arrow_table
from gda_service.tables.files import Format
from gda_service.tables.names import default_names

# A wide table needs this many rows in a batch to outweigh what each column costs.
_FEWEST_ROWS = 1024


def frame_body(frame: Any, beside: Mapping[str, Any], options: Options) -> tuple[Body, Options]:
    """`beside` has the labels or weights that are not among the columns, by their option."""
    if is_distributed(frame):
        raise InvalidError(
            "distributed_rows",
            "Only fit and update take a Dask data frame. Call this on each partition, with "
            "map_partitions, or on frame.compute().",
        )
    table = arrow_table(frame)
    return _body(table.slice, table.num_rows, table.nbytes, beside, options)


def array_body(
    array: NDArray[Any],
    beside: Mapping[str, Any],
    options: Options,
    model_features: Callable[[], Sequence[str]] | None,
) -> tuple[Body, Options] | None:
    """Arrow's columns must have names. None if there is not one for each."""
    matrix = array.reshape(len(array), -1)
    if (names := options.get("features")) is None:
        # These options call the columns x1, x2 and so on, which a model's own names would hide.
        if model_features and any(
            name in options and name not in beside for name in ("target", "weights", "id", "ignore")
        ):
            return None
        names = model_features() if model_features else default_names(matrix.shape[1])
    if len(names) != matrix.shape[1]:
        return None

    def block(start: int, length: int) -> Any:
        columns = np.ascontiguousarray(matrix[start : start + length].T, matrix.dtype.type)
        arrays = list(map(pa.array, columns))
        return pa.Table.from_arrays(arrays, names=list(names), metadata={MADE_UP_NAMES: b"1"})

    return _body(block, len(matrix), matrix.nbytes, beside, options | {"features": None})


def _body(
    block: Callable[[int, int], Any],
    n_rows: int,
    n_bytes: int,
    beside: Mapping[str, Any],
    options: Options,
) -> tuple[Body, Options]:
    extra = {f"({role})": _column(values, role, n_rows) for role, values in beside.items()}
    step = max(n_rows * CHUNK_BYTES // max(n_bytes, 1), _FEWEST_ROWS)

    def part(start: int) -> Any:
        table = block(start, step)
        for name, column in extra.items():
            table = table.append_column(name, column.slice(start, step))
        return table

    def chunks() -> Iterator[bytes]:
        sink, first = io.BytesIO(), part(0)
        with pa.ipc.new_stream(sink, first.schema) as writer:
            for start in range(0, max(n_rows, 1), step):
                writer.write_table(part(start) if start else first)
                yield from pieces(sink.getvalue())
                sink.seek(0)
                sink.truncate()
        yield sink.getvalue()

    options = options | {role: f"({role})" for role in beside}
    if n_rows > step:
        return Body(chunks, None, Format.ARROW.value), options
    # The server reads a short body faster if it has a Content-Length.
    whole = b"".join(chunks())
    return Body(lambda: pieces(whole), len(whole), Format.ARROW.value), options


def _column(values: Any, role: str, n_rows: int) -> Any:
    what = "labels" if role == "target" else role
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError) as error:
        raise InvalidError(
            f"invalid_{what}", f"The {what} must be one column of one type: {str(error)[:300]}."
        ) from error
    if len(column) != n_rows:
        raise InvalidError(
            "wrong_length",
            f"There are {len(column):,} {what} for {counted(n_rows, 'row')}. Give one per row.",
        )
    return column
