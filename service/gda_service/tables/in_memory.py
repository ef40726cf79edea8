"""A Python program's own objects, as a `Dataset` and options."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import BaseModel

from gda_service.schemas.rows import ColumnOptions
from gda_service.schemas.validation import read_options
from gda_service.settings import Limits
from gda_service.tables.dataset import Dataset
from gda_service.tables.labels import label_text


def dataset_of(rows: Any, options: ColumnOptions, limits: Limits, labels: Any = None) -> Dataset:
    """`rows` are lists, records, an array, or a pandas, Polars or Arrow table."""
    return Dataset(_readable(rows), options, limits, _plain(labels))


def options_of[S: BaseModel](schema: type[S], given: Mapping[str, Any]) -> S:
    """Validate keyword arguments. Maps may be keyed by labels of any type."""
    return read_options(schema, _plain(given), {})


def _readable(rows: Any) -> object:
    if hasattr(rows, "columns"):
        from gda_service.tables.binary.arrow import FrameSource

        return FrameSource(rows)
    if hasattr(rows, "toarray"):  # SciPy's sparse matrices
        rows = rows.toarray()
    with suppress(ValueError):  # Lists of unequal lengths are named in a better error later.
        array = np.asanyarray(rows)
        if array.dtype.kind in "biuf" and array.ndim in (1, 2) and array.size:
            is_masked = hasattr(array, "mask")
            return np.ma.filled(array.astype(float), np.nan) if is_masked else np.asarray(array)
    return _plain(rows)


def _plain(value: Any) -> Any:
    """With only the types that JSON has."""
    if hasattr(value, "__array__"):
        array = np.asanyarray(value)
        if names := array.dtype.names:
            return [dict(zip(names, row, strict=True)) for row in array.reshape(-1).tolist()]
        return _plain(array.tolist()) if array.dtype == object else array.tolist()
    if type(value).__name__ == "NAType":  # By name, so that pandas need not be imported.
        return None
    if type(value).__name__ == "Interval":  # from `pandas.cut`
        return str(value)
    if isinstance(value, Mapping):
        return {label_text(_plain(key)): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
