"""Put rows and options into the form that travels fastest and loses nothing."""

import io
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from gda_service.client.transport import Body
from gda_service.errors import InvalidError, MediaTypeError, quote
from gda_service.tables.files import KNOWN_SUFFIXES, Format, format_of_name
from gda_service.tables.json.integers import writable
from gda_service.tables.named_rows import with_names


class Frame(Protocol):
    """A pandas, Polars, Arrow or Dask table."""

    @property
    def columns(self) -> Any: ...


type Rows = Frame | NDArray[Any] | Sequence[Any] | Mapping[str, Any] | os.PathLike[str]
type Labels = ArrayLike | Sequence[Any] | None
type Options = dict[str, Any]

# After each partial send httpx copies what is left, which is quadratic in one large piece.
CHUNK_BYTES = 1 << 20
# Up to this many cells, JSON takes less time than setting Arrow up on both sides.
_MOST_CELLS_AS_JSON = 10_000


def rows_body(
    rows: Rows,
    labels: Labels,
    options: Options,
    model_features: Callable[[], Sequence[str]] | None = None,
) -> tuple[Body, Options]:
    """The body, and the options that are left for the query.

    `model_features` is for rows that go to an existing model.
    """
    options = {name: value for name, value in options.items() if value is not None}
    beside = {} if labels is None else {"target": labels}
    if not isinstance(options.get("weights", ""), str):
        beside["weights"] = options["weights"]
    if labels is not None and "target" in options:
        raise InvalidError("labels_twice", 'Give either labels or "target", not both.')
    if isinstance(rows, str | os.PathLike):
        if beside:
            raise InvalidError(
                "no_labels", 'With a file, name its columns in "target" and "weights".'
            )
        return file_body(Path(rows), *file_format(Path(rows))), options
    if model_features:
        rows = with_names(rows, model_features)
    if hasattr(rows, "columns"):
        from gda_service.client.frames import frame_body

        return frame_body(rows, beside, options)
    if hasattr(rows, "__array__") and _is_numeric(array := np.asanyarray(rows)):
        if hasattr(array, "mask"):
            array = np.ma.filled(array.astype(np.float64), np.nan)
        array = np.asarray(array)
        if not beside:
            return _npy_body(array), options
        if array.size > _MOST_CELLS_AS_JSON:
            from gda_service.client.frames import array_body

            if encoded := array_body(array, beside, options, model_features):
                return encoded
    fields = {"rows": rows} if labels is None else {"rows": rows, "labels": labels}
    return json_body(fields | options), {}


def is_distributed(rows: object) -> bool:
    return hasattr(rows, "__dask_graph__")


def _is_numeric(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf" and array.itemsize <= 8 and array.ndim in (1, 2)


def file_format(path: Path) -> tuple[Format, bool]:
    """And whether it is gzipped."""
    found, gzipped = format_of_name(path.name)
    if found is None:
        raise MediaTypeError(
            "unsupported_media_type",
            f"The format of {quote(path.name)} is not known. Give it a name that ends in one of "
            f"{KNOWN_SUFFIXES}, perhaps followed by .gz.",
        )
    return found, gzipped


def file_body(path: Path, found: Format, gzipped: bool = False) -> Body:
    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(partial(file.read, CHUNK_BYTES), b"")

    headers = {"Content-Encoding": "gzip"} if gzipped else {}
    return Body(chunks, path.stat().st_size, found.value, headers)


def json_body(document: object) -> Body:
    text = _json(document)
    return Body(lambda: pieces(text), len(text), Format.JSON.value)


def query_of(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """A list repeats its name, and anything but text is written as JSON."""
    plain = orjson.loads(_json(options)) if options else {}
    if plain.get("na_values") == []:
        plain["na_values"] = [""]  # A query cannot hold an empty list.
    return {
        name: [
            item if isinstance(item, str) else orjson.dumps(item).decode()
            for item in (value if isinstance(value, list) else [value])
        ]
        for name, value in plain.items()
        if value is not None
    }


def pieces(content: bytes) -> Iterator[bytes]:
    return (content[at : at + CHUNK_BYTES] for at in range(0, len(content), CHUNK_BYTES))


def _npy_body(array: NDArray[Any]) -> Body:
    header, about = io.BytesIO(), npy.header_data_from_array_1_0(array)
    npy.write_array_header_1_0(header, about)
    raw = array.ravel("F" if about["fortran_order"] else "C").view(np.uint8)

    def chunks() -> Iterator[bytes]:
        yield header.getvalue() + raw[:CHUNK_BYTES].tobytes()
        for at in range(CHUNK_BYTES, len(raw), CHUNK_BYTES):
            yield raw[at : at + CHUNK_BYTES].tobytes()

    return Body(chunks, header.tell() + len(raw), Format.NPY.value)


def _json(document: object) -> bytes:
    try:
        text = orjson.dumps(document, default=_plain)
    except orjson.JSONEncodeError:
        # Maps may be keyed by labels of any type, NumPy's among them; and integers may be huge.
        text = orjson.dumps(_writable(document), _plain, orjson.OPT_NON_STR_KEYS)
    # NaN is rightly written as null, a gap; but so would an infinity be.
    if b"null" in text and _has_infinity(document):
        raise InvalidError(
            "not_a_number", "A value is infinite. Send finite numbers, with NaN or None for a gap."
        )
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True)
    if hasattr(value, "__array__"):
        # A masked array gives None where it is masked, and pandas' own gaps become None too.
        if hasattr(value, "isna"):
            return value.to_numpy(object, na_value=None).tolist()
        return np.asanyarray(value).tolist()
    if isinstance(value, Decimal) and value.is_finite():
        return orjson.Fragment(f"{value:f}")
    if type(value).__name__ == "Interval":  # from `pandas.cut`
        return str(value)
    if isinstance(value, Mapping | Sequence):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError


def _writable(value: object) -> object:
    if isinstance(value, Mapping):
        return {
            key.item() if isinstance(key, np.generic) else key: _writable(item)
            for key, item in value.items()
        }
    if hasattr(value, "__array__"):
        value = _plain(value)
    return list(map(_writable, value)) if isinstance(value, list | tuple) else writable(value)


def _has_infinity(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isinf(value)
    if isinstance(value, dict | list | tuple):
        return any(map(_has_infinity, value.values() if isinstance(value, dict) else value))
    return hasattr(value, "__array__") and _has_infinity(_plain(value))
