"""Find numbers, such as -9999, that stand for a gap. Taken as measured, one can ruin a model."""

import numpy as np

from gda_service.core.types import Bools, Floats
from gda_service.errors import Cause, InvalidError, quote
from gda_service.tables.table import Table

_NINES = [10.0**digits - 1 for digits in range(4, 11)]
_USUAL_MARKERS = np.array(
    [
        *_NINES,
        *(-nines for nines in _NINES),
        *(-999, -999.9, -999.25, -999.99, -9999.9, -9999.99, 9999.9, 9999.99),
        *(-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1),
    ]
)
# Fill values of the climate conventions and netCDF, and the largest single and double.
_HUGE_MARKERS = np.array([1e20, 1e30, 9.96921e36, 3.4028235e38, 1.7976931348623157e308])
# A marker lies beyond the other values by this many times their range.
_REMOTENESS = 10


@np.errstate(all="ignore")
def refuse_markers(table: Table) -> None:
    for extreme in (np.fmin, np.fmax):
        extremes = extreme.reduce(table.values, axis=0)
        for cell in np.flatnonzero(_are_markers(extremes)).tolist():
            values, marker = table.values[:, cell], float(extremes[cell])
            # One marker must not hide another.
            others = values[~(_are_markers(values) | np.isnan(values))]
            column = table.encoding.cell_starts.searchsorted(cell, "right") - 1
            if not (len(others) and table.encoding.columns[column].size):
                continue
            spread, is_huge = np.ptp(others), abs(marker) > _HUGE_MARKERS[0] / 2
            if np.abs(others - marker).min() > _REMOTENESS * spread and (spread or is_huge):
                raise _marker_error(table, cell, marker)


def _are_markers(values: Floats) -> Bools:
    found = np.isin(values, _USUAL_MARKERS)
    large = np.flatnonzero(np.abs(values) > _HUGE_MARKERS[0] / 2)
    found[large] = (np.abs(np.abs(values[large, None]) / _HUGE_MARKERS - 1) < 1e-5).any(axis=1)
    return found


def _marker_error(table: Table, cell: int, marker: float) -> InvalidError:
    place, name = table.place(int((table.values[:, cell] == marker).argmax())), table.features[cell]
    value = repr(marker).removesuffix(".0").replace("e+", "e")
    fault = f"{place.text}, column {quote(name)}, has {value}"
    return InvalidError(
        "no_data_marker",
        f"{fault}, which lies far from the other values, and often marks a gap. If it does here, "
        f'list {value} in "na_values". If it was measured, send an empty "na_values".',
        [Cause((*place.loc, name), fault)],
    )
