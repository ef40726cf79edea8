"""The Open Inference Protocol's input tensors: one matrix, or one tensor for each column."""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gda_service.budget import FEWER_ROWS
from gda_service.core.encoding import Encoding
from gda_service.errors import InvalidError, UnreadableError, counted, quote
from gda_service.schemas.kserve import InputTensor
from gda_service.settings import Limits
from gda_service.tables.arrays import ArraySource, find_gaps
from gda_service.tables.csv.cells import numbers
from gda_service.tables.json.rows import NUMERIC, ListSource
from gda_service.tables.labels import scalars
from gda_service.tables.names import fold
from gda_service.tables.table import Cells, Layout, Source, Table

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("u1"),
    "BF16": np.dtype("<u2"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}


class Tensor(NamedTuple):
    about: InputTensor
    data: Any  # its bytes as a memoryview, or its JSON as a list or an array

    @property
    def is_column(self) -> bool:
        return self.about.shape[1:] in ([], [1])

    def numbers(self) -> NDArray[Any]:
        """In the declared shape, with NaN for a null."""
        if self.about.datatype not in _DTYPES:
            raise self.fault("is text", "Send numbers in a numeric datatype, such as FP64")
        read = self._from_bytes if isinstance(self.data, memoryview) else self._from_json
        return read().reshape(self.about.shape)

    def cells(self) -> list[Any]:
        """Row by row, as JSON would have them."""
        if self.about.datatype != "BYTES":
            return scalars(self.numbers().ravel())
        data = self._texts() if isinstance(self.data, memoryview) else self._flat()
        self._check_count(len(data), 1, "value")
        return data if isinstance(data, list) else scalars(data)

    def fault(self, what: str, remedy: str) -> InvalidError:
        return InvalidError(
            "invalid_tensor", f"The input {quote(self.about.name)} {what}. {remedy}."
        )

    def _from_bytes(self) -> NDArray[Any]:
        datatype = self.about.datatype
        self._check_count(len(self.data), _DTYPES[datatype].itemsize, "byte")
        values = np.frombuffer(self.data, _DTYPES[datatype])
        if datatype == "BF16":  # The upper half of an FP32.
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values != 0 if datatype == "BOOL" else values

    def _texts(self) -> list[str]:
        """Each is its length in four bytes, and then UTF-8."""
        raw, texts, end = bytes(self.data), [], 0
        try:
            while end < len(raw):
                start = end + 4
                end = start + struct.unpack_from("<I", raw, end)[0]
                texts.append(raw[start:end].decode())
        except struct.error, UnicodeError:
            end = -1
        if end != len(raw):
            raise self.fault("is not valid BYTES", "Send each text as its length and then UTF-8")
        return texts

    def _flat(self) -> Any:
        data, shape = self.data, self.about.shape
        if not (len(data) and isinstance(data[0], list | np.ndarray)):
            return data
        if isinstance(data, np.ndarray):
            even = data.shape[1:] == (*shape[1:], 1)[:1]
        else:
            width = (*shape[1:], 1)[0]
            even = all(type(row) is list and len(row) == width for row in data)
        if not even:
            raise self.fault(f"is not nested as its shape, {shape}, says", "Send it flat")
        return data.ravel() if isinstance(data, np.ndarray) else list(chain.from_iterable(data))

    def _from_json(self) -> NDArray[Any]:
        data, shape = self._flat(), self.about.shape
        self._check_count(len(data), 1, "value")
        if isinstance(data, list) and not set(map(type, data)) <= NUMERIC:
            at = next(at for at, cell in enumerate(data) if type(cell) not in NUMERIC)
            raise self.fault(
                f"has {quote(data[at])} in rows[{at // math.prod(shape[1:])}]",
                "Send numbers, with null for a gap",
            )
        return np.asarray(data, np.float64)

    def _check_count(self, count: int, per_value: int, unit: str) -> None:
        if count != (wanted := math.prod(self.about.shape) * per_value):
            raise self.fault(
                f"has {counted(count, unit)}, but {self.about.datatype} in the shape "
                f"{self.about.shape} takes {wanted:,}",
                "Correct the shape or the data",
            )


def with_data(
    inputs: Sequence[InputTensor], listed: Sequence[object], binary: memoryview, limits: Limits
) -> list[Tensor]:
    """Give each input its `listed` data, or else its share of the bytes after the header."""
    cells = sum(math.prod(about.shape) for about in inputs)
    limits.check("max_request_cells", cells, "values in the inputs", FEWER_ROWS)
    tensors, end = [], 0
    for about, data in zip(inputs, listed, strict=True):
        size = about.parameters.binary_data_size if about.parameters else None
        tensor = Tensor(about, data if size is None else binary[end : (end := end + size)])
        if not (isinstance(data, list | np.ndarray) if size is None else data is None):
            raise tensor.fault(
                'needs either a list in "data" or the parameter "binary_data_size"', "Give one"
            )
        if 0 in about.shape:
            raise tensor.fault("is empty", "Send at least one row")
        tensors.append(tensor)
    if end != len(binary):
        raise UnreadableError(
            "invalid_body",
            f'The inputs\' "binary_data_size" add up to {end:,}, but the JSON header is followed '
            f"by {counted(len(binary), 'byte')}. Check them and Inference-Header-Content-Length.",
        )
    return tensors


def tensor_source(tensors: Sequence[Tensor], encoding: Encoding) -> Source:
    first, width = tensors[0], len(encoding.cell_names)
    if len(tensors) > 1 or (
        first.is_column and width > 1 and fold(first.about.name) in map(fold, encoding.names)
    ):
        return _Columns(tensors)
    if first.about.datatype == "BYTES" and any(not column.size for column in encoding.columns):
        return _mixed_rows(first, encoding)
    values = first.numbers()
    # MLServer's codec sends a single row as a column.
    if values.shape == (width, 1):
        values = values.T
    return _doubles(values, width == 1)


def _mixed_rows(tensor: Tensor, encoding: Encoding) -> Source:
    """A tensor has one datatype, so beside categories the numbers may be text too."""
    cells, columns = tensor.cells(), encoding.columns
    width = len(encoding.cell_names) if tensor.is_column else tensor.about.shape[1]
    if len(cells) % width:
        raise tensor.fault(f"has the shape {tensor.about.shape}", f"Send it as [rows, {width}]")
    is_number = np.repeat([column.size > 0 for column in columns], np.diff(encoding.cell_starts))
    for start in np.flatnonzero(is_number[:width]).tolist():
        texts = ["" if cell is None else str(cell) for cell in cells[start::width]]
        values, faulty = numbers(texts, ".")
        if faulty is None:
            cells[start::width] = values.tolist()
    return ListSource([cells[at : at + width] for at in range(0, len(cells), width)])


class _Columns(Source):
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors, self.width = tensors, len(tensors)
        self.columns = [tensor.about.name for tensor in tensors]

    def tables(self, layout: Layout) -> Iterator[Table]:
        numeric, others = (
            [self._tensors[j] for j in at] for at in (layout.positions, layout.texts)
        )
        n_rows = [*numeric, *others][0].about.shape[0]
        for at, tensor in enumerate([*numeric, *others]):
            if tensor.about.shape[0] != n_rows or (at < len(numeric) and not tensor.is_column):
                raise tensor.fault(
                    f"has the shape {tensor.about.shape}",
                    f"Each of several inputs is one column, so send it as [{n_rows}]",
                )
        with np.errstate(invalid="ignore"):
            values = np.column_stack([np.empty((n_rows, 0)), *(t.numbers() for t in numeric)])
            table = Table(layout.features, values, False)
            table.texts = [
                Cells(tensor.cells()) if tensor.is_column else tensor.numbers().astype(np.float64)
                for tensor in others
            ]
        find_gaps(table)
        yield table


def _doubles(values: NDArray[Any], flat_is_a_column: bool) -> ArraySource:
    # A header of any length leaves the bytes unaligned, which BLAS cannot take. Converting a
    # signalling NaN sets the flag for an invalid operation.
    with np.errstate(invalid="ignore"):
        return ArraySource(np.require(values, np.float64, ["C", "A"]), flat_is_a_column)
