"""Two features that nearly repeat each other can get huge contributions, which cancel."""

import numpy as np

from gda_service.core.model import Model
from gda_service.core.types import Floats, Ints, Note
from gda_service.errors import quote
from gda_service.tables.table import Table

_LEAST_CORRELATION = 0.99
# Each is at least this large in log-odds, and this many times their sum.
_LEAST_SIZE, _LEAST_RATIO = 5, 5
_MOST_NOTES = 5


def note_offsetting_pairs(
    model: Model,
    table: Table,
    contributions: Floats,
    classes: Ints,
    notes: dict[frozenset[int], Note],
) -> None:
    """Add a note for each pair that has none yet, with the first row in which it shows."""
    if not (model.variant.structure.has_correlations and len(model.used) > 1):
        return
    used = model.used_values(contributions)
    pairs = np.column_stack([used.argmax(axis=1), used.argmin(axis=1)])
    highest, lowest = np.take_along_axis(used, pairs, axis=1).T
    sums, sizes = highest + lowest, np.minimum(highest, -lowest)
    rows = np.flatnonzero(sizes > np.maximum(_LEAST_SIZE, _LEAST_RATIO * np.abs(sums)))
    group, (first, second) = classes[rows] * (not model.variant.shared), pairs[rows].T
    spreads = np.sqrt(
        model.covariance[group, first, first] * model.covariance[group, second, second]
    )
    rows = rows[np.abs(model.covariance[group, first, second]) > _LEAST_CORRELATION * spreads]
    # Within one column, the two are added up anyway.
    owners = model.encoding.owners[model.used[pairs]]
    for row in rows[owners[rows, 0] != owners[rows, 1]].tolist():
        if (pair := frozenset(owners[row].tolist())) not in notes and len(notes) < _MOST_NOTES:
            names = " and ".join(quote(model.encoding.names[j]) for j in sorted(pair))
            notes[pair] = Note(
                "offsetting_features",
                f"{names} nearly repeat each other, so their contributions are large and cancel. "
                f"Read only their sum, which in {table.place(row).text} is {sums[row]:.3g}; or fit "
                'again with one of them in "ignore".',
            )
