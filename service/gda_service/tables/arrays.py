"""Rows that are already numbers: a JSON matrix, a NumPy file or a tensor."""

import io
import math
import tokenize
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gda_service.core.linalg import SHORT_ROW, is_by_column
from gda_service.core.types import Floats
from gda_service.errors import InvalidError
from gda_service.tables.files import File
from gda_service.tables.labels import Labels, scalars
from gda_service.tables.table import (
    CELLS_AT_ONCE,
    Cells,
    Fault,
    Layout,
    Source,
    Table,
    no_rows,
    numbered_from,
)

_CACHED_CELLS = 200_000
_FEWEST_ROWS_AT_ONCE = 8192
_LONG_ROW = 64


class ArraySource(Source):
    """A 1-D array is many rows of one feature if `flat_is_a_column`, and otherwise one row.

    `whole` gives one table, to go with a JSON body's lists of one label or weight per row.
    """

    def __init__(self, array: NDArray[Any], flat_is_a_column: bool, *, whole: bool = False) -> None:
        if array.ndim == 1:
            array = array[:, None] if flat_is_a_column else array[None]
        self._array, self._whole = array, whole
        self.n_rows, self.width = array.shape

    def tables(self, layout: Layout) -> Iterator[Table]:
        first, width = layout.positions[0] if layout.positions else 0, len(layout.positions)
        adjacent = layout.positions == range(width) or list(layout.positions) == [
            *range(first, first + width)
        ]
        columns = slice(first, first + width) if adjacent else list(layout.positions)
        # Cutting long rows from their labels would cost a copy, which BLAS has no need of.
        in_place = adjacent and _LONG_ROW <= width < self.width and _suits_blas(self._array)
        step = self._rows_at_once(layout.target is not None, in_place)
        for start in range(0, len(self._array), step):
            block = self._array[start : start + step]
            values = block[:, columns] if in_place else _compact(block[:, columns])
            table = Table(layout.features, values, False, numbered_from(start))
            if not (in_place and all_finite(block)):
                find_gaps(table)
            if layout.target is not None:
                table.labels = Labels.of_array(block[:, layout.target]).like(layout.classes)
            if layout.weights is not None:
                table.weights = block[:, layout.weights].astype(np.float64)
            if layout.id is not None:
                table.ids = scalars(block[:, layout.id])
            if layout.groups is not None:
                table.groups = scalars(block[:, layout.groups])
            table.texts = [_distinct(block[:, position]) for position in layout.texts]
            yield table

    def _rows_at_once(self, labelled: bool, in_place: bool) -> int:
        if self._whole:
            return len(self._array)
        most = max(CELLS_AT_ONCE // self.width, 1)
        if not labelled:
            return most
        # Rows that are copied should stay in cache. The others take no room, and with more of them
        # each class's share of a batch is larger.
        cached = max(_CACHED_CELLS // self.width, _FEWEST_ROWS_AT_ONCE)
        return 20 * most if in_place else min(most, cached)


def _distinct(column: NDArray[Any]) -> Cells:
    values, codes = np.unique(column, return_inverse=True)
    return Cells(scalars(values), codes)


def _compact(block: NDArray[Any]) -> Floats:
    """As doubles with nothing between them. Short rows are quickest to copy a column at a time."""
    copies_by_column = block.shape[1] <= SHORT_ROW and not block.flags.c_contiguous
    return np.asarray(block, np.float64, "F" if copies_by_column or is_by_column(block) else "C")


def _suits_blas(array: NDArray[Any]) -> bool:
    return bool(array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned)


def all_finite(values: Floats) -> bool:
    """A dot product is the quickest test, and only values near 1e154 need the slow one too."""
    flat = values.ravel("K")
    return math.isfinite(np.vdot(flat, flat)) or bool(np.isfinite(flat).all())


def find_gaps(table: Table) -> None:
    """NaN is a gap and an infinity a fault."""
    values: Floats = table.values
    if not all_finite(values):
        infinite = np.isinf(values)
        table.has_gaps = bool(np.isnan(values).any())
        for column in np.flatnonzero(infinite.any(axis=0)).tolist():
            row = int(infinite[:, column].argmax())
            table.faults = [
                *table.faults,
                Fault(table.place(row), table.features[column], values[row, column].item()),
            ]


def load_npy(file: File) -> NDArray[Any]:
    """A view of the file's numbers. Objects are refused unread, since reading them runs code."""
    with file.open() as stream:
        try:
            read_header = (
                npy.read_array_header_1_0
                if npy.read_magic(stream) == (1, 0)
                else npy.read_array_header_2_0
            )
            shape, by_column, dtype = read_header(stream)
        except ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError:
            raise file.unreadable("Write it with numpy.save") from None
        offset = stream.tell()
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or len(shape) not in (1, 2):
        raise InvalidError(
            "invalid_array",
            f"The array has {len(shape)} axes of {str(dtype)[:40]}. Send one or two axes of "
            "numbers or booleans; objects, text and records are not read.",
        )
    if min(shape) < 0 or math.prod(shape) * dtype.itemsize != file.size - offset:
        raise file.unreadable("Its length does not match its shape, so send the whole file")
    if not min(shape):
        raise no_rows()
    order: Literal["C", "F"] = "F" if by_column else "C"
    if isinstance(file.content, bytes):
        return np.frombuffer(file.content, dtype, offset=offset).reshape(shape, order=order)
    return np.memmap(file.content, dtype, "r", offset, shape, order)


def npy_bytes(array: Floats) -> bytes:
    header = io.BytesIO()
    array = np.ascontiguousarray(array)
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    return b"".join((header.getvalue(), array.data))
