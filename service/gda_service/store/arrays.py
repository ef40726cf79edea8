"""Named arrays as one run of little-endian doubles, in row-major order.

Of each symmetric matrix, only the lower triangle is kept, row by row.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gda_service.core.types import Floats

type Arrays = Mapping[str, Floats]
type Shapes = Mapping[str, Sequence[int]]

DOUBLE = np.dtype("<f8")
_SYMMETRIC = ("covariance", "scatter")  # if they are stacks of matrices


class ChecksumError(ValueError):
    """The data are not what was written."""


def pack(arrays: Arrays) -> tuple[bytes, dict[str, Any]]:
    """The blob, and its entry in the manifest."""
    arrays = dict(sorted(arrays.items()))  # So that one model always has the same bytes.
    parts = (_triangles(a) if _is_symmetric(name, a.shape) else a for name, a in arrays.items())
    blob = b"".join(np.ascontiguousarray(part, DOUBLE).ravel().data for part in parts)
    return blob, {"crc32": zlib.crc32(blob), "shapes": {n: a.shape for n, a in arrays.items()}}


def unpack(blob: bytes, entry: Mapping[str, Any]) -> dict[str, Floats]:
    if zlib.crc32(blob) != entry["crc32"] or len(blob) != packed_bytes(entry["shapes"]):
        raise ChecksumError
    arrays, rest = {}, np.frombuffer(blob, DOUBLE)
    for name, shape in entry["shapes"].items():
        size = packed_bytes({name: shape}) // DOUBLE.itemsize
        part, rest = rest[:size], rest[size:]
        arrays[name] = _matrices(part, shape) if _is_symmetric(name, shape) else part.reshape(shape)
    return arrays


def packed_bytes(shapes: Shapes) -> int:
    return DOUBLE.itemsize * sum(
        shape[0] * math.comb(shape[1] + 1, 2) if _is_symmetric(name, shape) else math.prod(shape)
        for name, shape in shapes.items()
    )


def _is_symmetric(name: str, shape: Sequence[int]) -> bool:
    return name.endswith(_SYMMETRIC) and len(shape) == 3 and 0 not in shape


def _triangles(matrices: Floats) -> Floats:
    return np.concatenate([matrices[:, i, : i + 1] for i in range(matrices.shape[1])], axis=1)


def _matrices(triangles: Floats, shape: Sequence[int]) -> Floats:
    matrices, rows, end = np.empty(shape), triangles.reshape(shape[0], -1), 0
    for i in range(shape[1]):
        matrices[:, i, : i + 1] = matrices[:, : i + 1, i] = rows[:, end : (end := end + i + 1)]
    return matrices
