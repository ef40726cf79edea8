"""Write replies. They are published as schemas, but written straight from arrays."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from gda_service.core.types import Ints, Label
from gda_service.versions import Version

# About the length of a double in JSON.
BYTES_PER_CELL = 20


class Rendered(NamedTuple):
    """A reply's body, with what the metrics count."""

    body: bytes | Path  # a helper process leaves a large one in a temporary file
    n_rows: int = 0
    predicted: Iterable[tuple[int, int]] = ()  # class positions, with their numbers of rows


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
    return Rendered(to_json({"model": version.name, "version": version.number, **fields}), n_rows)


def to_json(document: object) -> bytes:
    return orjson.dumps(document, default=_contiguous, option=orjson.OPT_SERIALIZE_NUMPY)


def labels_at(classes: Sequence[Label], positions: Ints) -> list[Label]:
    if len(positions) <= len(classes) + 32:
        return [classes[k] for k in positions.tolist()]
    labels: list[Label] = np.array(classes, dtype=object)[positions].tolist()
    return labels


def cells_per_label(classes: Sequence[Label]) -> int:
    """Long labels count as several cells, so that the limit on cells also bounds the bytes."""
    return 1 + max(len(str(label).encode()) for label in classes) // BYTES_PER_CELL


def id_cells(ids: Sequence[object] | None) -> int:
    """What echoing these adds to a reply."""
    texts = [len(value) for value in ids or () if isinstance(value, str)]
    return len(ids or ()) + sum(texts) // BYTES_PER_CELL


def _contiguous(value: object) -> object:
    if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        return np.ascontiguousarray(value)
    raise TypeError
