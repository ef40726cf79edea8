"""The Open Inference Protocol's input tensors: one matrix, or one tensor for each column."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gda_service.budget import FEWER_ROWS
from gda_service.errors import InvalidError, UnreadableError, counted, quote
from gda_service.schemas.kserve import InputTensor
from gda_service.settings import Limits
from gda_service.tables.arrays import ArraySource
from gda_service.tables.json.rows import NUMERIC
from gda_service.tables.names import fold
from gda_service.tables.table import Layout, Source, Table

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
            raise self.fault("is text", "Send features as numbers, such as FP64")
        read = self._from_bytes if isinstance(self.data, memoryview) else self._from_json
        return read().reshape(self.about.shape)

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

    def _from_json(self) -> NDArray[Any]:
        data, shape = self.data, self.about.shape
        if len(data) and isinstance(data[0], list | np.ndarray):
            if isinstance(data, np.ndarray):
                even = data.shape[1:] == (*shape[1:], 1)[:1]
            else:
                width = (*shape[1:], 1)[0]
                even = all(type(row) is list and len(row) == width for row in data)
            if not even:
                raise self.fault(f"is not nested as its shape, {shape}, says", "Send it flat")
            data = data.ravel() if isinstance(data, np.ndarray) else list(chain.from_iterable(data))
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


def tensor_source(tensors: Sequence[Tensor], features: Sequence[str]) -> Source:
    first, one_feature = tensors[0], len(features) == 1
    if len(tensors) > 1 or (
        first.is_column and not one_feature and fold(first.about.name) in map(fold, features)
    ):
        return _Columns(tensors)
    values = first.numbers()
    # MLServer's codec sends a single row as a column.
    if values.shape == (len(features), 1):
        values = values.T
    return _doubles(values, one_feature)


class _Columns(Source):
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors, self.width = tensors, len(tensors)
        self.columns = [tensor.about.name for tensor in tensors]

    def tables(self, layout: Layout) -> Iterator[Table]:
        used = [self._tensors[position] for position in layout.positions]
        n_rows = used[0].about.shape[0]
        for tensor in used:
            if not tensor.is_column or tensor.about.shape[0] != n_rows:
                raise tensor.fault(
                    f"has the shape {tensor.about.shape}",
                    f"Each of several inputs is one column, so send it as [{n_rows}]",
                )
        with np.errstate(invalid="ignore"):
            values = np.column_stack([tensor.numbers() for tensor in used])
        return _doubles(values, False).tables(Layout(layout.features, range(len(used))))


def _doubles(values: NDArray[Any], flat_is_a_column: bool) -> ArraySource:
    # A header of any length leaves the bytes unaligned, which BLAS cannot take. Converting a
    # signalling NaN sets the flag for an invalid operation.
    with np.errstate(invalid="ignore"):
        return ArraySource(np.require(values, np.float64, ["C", "A"]), flat_is_a_column)
