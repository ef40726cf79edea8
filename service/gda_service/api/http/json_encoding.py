"""Write JSON replies. They are published as schemas, but written straight from arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

# Written in one call, a long array would hold the GIL for long, and outgrow the CPU's cache.
_CELLS_PER_PIECE = 16_384


def to_json(document: object) -> bytes:
    return orjson.dumps(document, default=_writable, option=orjson.OPT_SERIALIZE_NUMPY)


def json_pieces(document: object) -> list[bytes]:
    """Together they are `to_json(document)`."""
    pieces, short = [], b""
    for part in _parts(document):
        if len(part) < _CELLS_PER_PIECE - len(short):
            short += part
        else:
            pieces.append(short + part)
            short = b""
    return [*pieces, short] if short else pieces


def _parts(value: Any) -> Iterator[bytes | memoryview]:
    if (n_cells := _n_cells(value)) <= _CELLS_PER_PIECE:
        yield to_json(value)
    elif isinstance(value, dict):
        for position, (name, item) in enumerate(value.items()):
            yield (b"," if position else b"{") + to_json(name) + b":"
            yield from _parts(item)
        yield b"}"
    else:
        step = len(value) * _CELLS_PER_PIECE // n_cells
        for start in range(0, len(value), step or 1):
            yield b"," if start else b"["
            if step:
                yield memoryview(to_json(value[start : start + step]))[1:-1]
            else:
                yield from _parts(value[start])
        yield b"]"


def _n_cells(value: object) -> int:
    """A long list's items are taken to be as large as its first."""
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, dict):
        return sum(map(_n_cells, value.values()))
    return len(value) * _n_cells(value[0]) if isinstance(value, list | tuple) and value else 1


def _writable(value: object) -> object:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.tolist()
    if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        return np.ascontiguousarray(value)
    raise TypeError
