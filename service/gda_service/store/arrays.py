"""Named arrays as one checked blob: a CRC-32 of the rest, a line of JSON shapes, and doubles.

The doubles are little-endian, in row-major order, and start at a multiple of 8 bytes.
"""

import math
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import orjson
from numpy.typing import ArrayLike

from gda_service.core.types import Floats

_DOUBLE = np.dtype("<f8")
_CHECKSUM_BYTES = 4


def pack(named: Mapping[str, ArrayLike]) -> bytes:
    arrays = {name: np.asarray(array, _DOUBLE, order="C") for name, array in named.items()}
    header = orjson.dumps({name: array.shape for name, array in arrays.items()})
    header += b" " * (-(_CHECKSUM_BYTES + len(header) + 1) % _DOUBLE.itemsize) + b"\n"
    parts = [memoryview(header), *(array.ravel().data for array in arrays.values())]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([checksum.to_bytes(_CHECKSUM_BYTES), *parts])


def unpack(blob: bytes) -> dict[str, Floats]:
    """Raises `ValueError` if the blob is damaged."""
    if zlib.crc32(memoryview(blob)[_CHECKSUM_BYTES:]) != int.from_bytes(blob[:_CHECKSUM_BYTES]):
        raise ValueError("its checksum does not match")
    start = blob.index(b"\n", _CHECKSUM_BYTES) + 1
    shapes = orjson.loads(blob[_CHECKSUM_BYTES:start])
    return dict(zip(shapes, split(blob, list(shapes.values()), start), strict=True))


def split(blob: bytes, shapes: Sequence[Sequence[int]], start: int = 0) -> list[Floats]:
    """Consecutive arrays of doubles. The last shape may have a -1."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(np.frombuffer(blob, _DOUBLE, offset=start), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
