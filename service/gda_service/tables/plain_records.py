"""Read a few records that are exactly as a model has them, with none of a `Dataset`'s set-up."""

import math
import struct
from collections.abc import Sequence
from itertools import cycle

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.types import Floats
from gda_service.tables.json.rows import pick

_AS_NAN: dict[object, float] = {None: math.nan}


class PlainRecords:
    def __init__(self, encoding: Encoding) -> None:
        self._is_possible = not encoding.na_values and all(
            c.kind != "vector" for c in encoding.columns
        )
        pairs = list(zip(encoding.names, encoding.columns, strict=True))
        self._numbers = [name for name, column in pairs if column.size]
        self._categories = [name for name, column in pairs if not column.size]
        self._codes = [column.codes for _, column in pairs if not column.size]
        self._refusing = [name for name, column in pairs if not column.has_gaps]
        self._order = np.argsort([not column.size for _, column in pairs], kind="stable").argsort()

    def read(self, rows: object) -> tuple[bytes, bytes] | None:
        """Their numbers and their levels' codes, packed. None unless every column is there by its
        exact name, every level by its exact spelling, and every gap in a column that learned some.
        """
        if not (self._is_possible and type(rows) is list and rows and type(rows[0]) is dict):
            return None
        try:
            numbers, levels = pick(rows, self._numbers), pick(rows, self._categories)
            if None in numbers or None in levels:
                if None in pick(rows, self._refusing):
                    return None
                numbers = list(map(_AS_NAN.get, numbers, numbers, strict=True))
            codes = map(dict.__getitem__, cycle(self._codes), levels)
            return struct.pack(f"{len(numbers)}d", *numbers), struct.pack(f"{len(levels)}d", *codes)
        except LookupError, TypeError, struct.error:
            return None

    def cells(self, packed: Sequence[tuple[bytes, bytes]], n_rows: int) -> Floats:
        """As the values of one `Table`."""
        parts = (
            np.frombuffer(b"".join(each)).reshape(n_rows, -1) for each in zip(*packed, strict=True)
        )
        return np.hstack(list(parts)).take(self._order, axis=1)
