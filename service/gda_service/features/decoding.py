"""Features as the rows that a caller would send."""

from collections.abc import Mapping

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.types import Floats, Ints


def decoded(encoding: Encoding, values: Floats, outcomes: Mapping[int, Ints]) -> list[list[object]]:
    """`values`, (N, features), give the numbers. `outcomes` has, by column, each row's outcome."""
    columns: list[list[object]] = []
    for j, (column, start) in enumerate(zip(encoding.columns, encoding.starts, strict=False)):
        if column.size:
            at = slice(start, start + column.size) if column.kind == "vector" else start
            cells = values[:, at].tolist()
        else:
            cells = np.array(column.outcomes, dtype=object)[outcomes[j]].tolist()
        if column.has_gaps:
            for row in np.flatnonzero(outcomes[j] == len(column.outcomes) - 1).tolist():
                cells[row] = None
        columns.append(cells)
    return list(map(list, zip(*columns, strict=True)))
