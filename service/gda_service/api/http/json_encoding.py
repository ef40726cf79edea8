"""Write replies. They are published as schemas, but written straight from arrays."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray

from gda_service.core.types import Ints, Label
from gda_service.store.versions import Version
from gda_service.tables.json.integers import writable

# About the length of a double in JSON.
BYTES_PER_CELL = 20
# Written in one call, a long array would keep the interpreter lock, and outgrow the cache.
_CELLS_PER_PIECE = 16_384
# Whole, in pieces, or in the temporary file where a helper process leaves a large one.
Body: TypeAlias = bytes | list[bytes] | Path


class Rendered(NamedTuple):
    """A reply's body, with what the metrics count."""

    body: Body
    n_rows: int = 0
    predicted: Iterable[tuple[int, int]] = ()  # class positions, with their numbers of rows


def pieces_of(body: bytes | list[bytes]) -> list[bytes]:
    return [body] if isinstance(body, bytes) else body


def size_of(body: Body) -> int:
    if isinstance(body, bytes):
        return len(body)
    return body.stat().st_size if isinstance(body, Path) else sum(map(len, body))


def tally(positions: Ints) -> list[tuple[int, int]]:
    if len(positions) == 1:
        return [(positions.item(), 1)]
    counts = np.bincount(positions)
    present = counts.nonzero()[0]
    return list(zip(present.tolist(), counts[present].tolist(), strict=True))


def render(document: object) -> Rendered:
    return Rendered(to_json(document))


def reply_of(version: Version, n_rows: int = 0, /, **fields: object) -> Rendered:
    """A reply that names the version which answered, having read `n_rows`."""
    document = {"model": version.name, "version": version.number, **fields}
    if max(map(_n_cells, fields.values())) <= _CELLS_PER_PIECE:
        return Rendered(to_json(document), n_rows)
    return Rendered(list(_pieces(document)), n_rows)


def _pieces(document: dict[str, Any]) -> Iterator[bytes]:
    """Together they are `to_json(document)`."""
    before = b"{"
    for name, value in document.items():
        before += to_json(name) + b":"
        if (n_cells := _n_cells(value)) <= _CELLS_PER_PIECE:
            before += to_json(value) + b","
            continue
        step, before = max(len(value) * _CELLS_PER_PIECE // n_cells, 1), before + b"["
        for start in range(0, len(value), step):
            yield before + memoryview(to_json(value[start : start + step]))[1:-1]
            before = b","
        before = b"],"
    yield before[:-1] + b"}"


def _n_cells(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    return len(value) if isinstance(value, list) else 1


def to_json(document: object) -> bytes:
    return orjson.dumps(document, default=_contiguous, option=orjson.OPT_SERIALIZE_NUMPY)


def labels_at(classes: Sequence[Label], positions: Ints) -> list[Label] | NDArray[Any]:
    if len(positions) <= len(classes) + 32:
        return [classes[k] for k in positions.tolist()]
    if not isinstance(classes[0], str):
        return np.array(classes).take(positions)
    labels: list[Label] = np.array(classes, dtype=object)[positions].tolist()
    return labels


def cells_per_label(classes: Sequence[Label]) -> int:
    """Long labels count as several cells, so that the limit on cells also bounds the bytes."""
    return 1 + max(len(str(label).encode()) for label in classes) // BYTES_PER_CELL


def echoed(ids: Iterable[object]) -> dict[str, list[object]]:
    """The reply's field of identifiers, if there are any."""
    return {"ids": written} if (written := list(map(writable, ids))) else {}


def id_cells(ids: Sequence[object] | None) -> int:
    """What echoing these adds to a reply."""
    texts = [len(value) for value in ids or () if isinstance(value, str)]
    return len(ids or ()) + sum(texts) // BYTES_PER_CELL


def _contiguous(value: object) -> object:
    if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        return np.ascontiguousarray(value)
    raise TypeError
