"""A table's cells as the features of an `Encoding`."""

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.types import Bools, Floats, Ints

_NOWHERE = -1


class Encoder:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        if not encoding.has_indicators:
            return
        categories = [j for j, column in enumerate(encoding.columns) if not column.size]
        self._categories = np.array(categories, dtype=np.intp)
        self._category_cells = encoding.cell_starts[self._categories]
        self._number_cells = np.delete(np.arange(encoding.cell_starts[-1]), self._category_cells)
        self._starts, self._ends = (
            encoding.starts[self._categories],
            encoding.starts[self._categories + 1],
        )
        columns = [encoding.columns[j] for j in categories]
        self._n_levels: Ints = np.array([len(column.levels) for column in columns], dtype=np.intp)
        self._is_pooled = np.array([column.is_pooled for column in columns], dtype=bool)
        # The code that a new level gets, and a gap.
        self._of_new = np.where(self._is_pooled, self._n_levels, _NOWHERE)
        has_gaps = [column.has_gaps for column in columns]
        self._of_gap = np.where(has_gaps, self._n_levels + self._is_pooled, _NOWHERE)

    def encode(self, cells: Floats) -> Floats:
        """(N, features), with NaN for a gap that was never learnt, and for a level never seen."""
        encoding = self._encoding
        if not encoding.has_indicators:
            return cells
        values = np.zeros((len(cells), len(encoding.features)))
        values[:, encoding.numbers] = cells[:, self._number_cells]
        if len(encoding.fills.features):
            self._fill(values)
        codes, rows = cells[:, self._category_cells], np.arange(len(cells))[:, None]
        if (is_level := codes < self._n_levels).all():
            values[rows, codes.astype(np.intp) + self._starts] = 1
            return values
        codes = np.where(is_level, codes, np.where(np.isnan(codes), self._of_gap, self._of_new))
        values[rows, np.maximum(codes, 0).astype(np.intp) + self._starts] = 1
        for at in np.flatnonzero((codes == _NOWHERE).any(axis=0)).tolist():
            values[codes[:, at] == _NOWHERE, self._starts[at] : self._ends[at]] = np.nan
        return values

    def unmeasured(self, cells: Floats) -> Bools:
        """(N, columns): the gaps, and the levels never seen."""
        encoding, found = self._encoding, np.isnan(cells)
        if encoding.has_indicators:
            codes = cells[:, self._category_cells]
            found[:, self._category_cells] |= (codes >= self._n_levels) & ~self._is_pooled
        if len(encoding.names) == cells.shape[1]:
            return np.asarray(found)
        return np.logical_or.reduceat(found, encoding.cell_starts[:-1], axis=1)

    def _fill(self, values: Floats) -> None:
        """In place. A vector with any gap is missing as a whole."""
        features, indicators, fills = self._encoding.fills
        rows, at = np.isnan(values[:, features]).nonzero()
        if len(rows):
            values[rows, indicators[at]] = 1
            values[:, features] = np.where(values[:, indicators] == 1, fills, values[:, features])
