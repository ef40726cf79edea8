"""Group rows by class or by pattern of gaps, and centre each class's rows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gda_service.core.linalg import deviations_from
from gda_service.core.types import Bools, Floats, Ints

# For a small class, NumPy's call overhead outweighs the arithmetic, so several form one run.
_NUMBERS_PER_RUN = 32_768
# `reduceat` loops over each class and column, which for wider rows costs more than it saves.
_WIDEST_SHARED = 256


def rows_by_code(codes: Ints, n_codes: int) -> Iterator[tuple[int, Ints]]:
    """Each code that occurs, with the rows that have it, in order."""
    order, start = _order(codes, n_codes), 0
    for code, end in enumerate(np.bincount(codes, minlength=n_codes).cumsum().tolist()):
        if end > start:
            yield code, order[start:end]
        start = end


def distinct_patterns(flags: Bools) -> tuple[Bools, Ints, Ints]:
    """The distinct rows of (N, D), each row's position among them, and how often each occurs."""
    # The extra column keeps the packed keys from being empty when there are no flags.
    packed = np.packbits(np.column_stack([flags, np.zeros(len(flags), bool)]), axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
    _, first, pattern_of, counts = np.unique(keys, True, True, True)
    return flags[first], pattern_of, counts


def _order(codes: Ints, n_codes: int) -> Ints:
    # NumPy's stable sort is a radix sort for integers of up to 16 bits.
    return codes.astype(np.min_scalar_type(n_codes)).argsort(kind="stable")


class Run:
    """A copy of the rows of some classes, one class after another."""

    def __init__(self, rows: Floats, weights: Floats | None, sizes: Ints) -> None:
        self.rows, self._weights, self._sizes = rows, weights, sizes
        self._starts = sizes.cumsum() - sizes

    def centre(self) -> tuple[Floats | Ints, Floats]:
        """Make `rows` weighted deviations from their classes' means. Returns counts and means."""
        # Subtracting a class's first row first gives a constant column a variance of exactly zero.
        origins, weights = self.rows[self._starts], self._weights
        counts = self._sizes if weights is None else np.add.reduceat(weights, self._starts)
        if len(origins) == 1:
            self.rows = deviations_from(origins[0], self.rows, overwrite=True)
            shifts = (np.ones(len(self.rows)) if weights is None else weights) @ self.rows / counts
            self.rows -= shifts
        else:
            self.rows -= origins.repeat(self._sizes, axis=0)
            weighted = self.rows if weights is None else self.rows * weights[:, None]
            shifts = np.add.reduceat(weighted, self._starts) / counts[:, None]
            self.rows -= shifts.repeat(self._sizes, axis=0)
        if weights is not None:
            self.rows *= np.sqrt(weights)[:, None]
        return counts, origins + shifts

    def squares(self) -> Floats:
        """Each class's sums of squares."""
        if len(self._sizes) == 1:
            return np.asarray(np.einsum("nd,nd->d", self.rows, self.rows))
        return np.add.reduceat(np.square(self.rows), self._starts)

    def by_class(self) -> Iterator[Floats]:
        edges = [*self._starts.tolist(), len(self.rows)]
        return (self.rows[start:end] for start, end in pairwise(edges))


def runs(
    values: Floats, codes: Ints, weights: Floats | None, sizes: Ints
) -> Iterator[tuple[slice, Run]]:
    """`sizes` count each code's rows. A slice says which of the codes that occur a run holds."""
    order, sizes = _order(codes, len(sizes)), sizes[sizes > 0]
    edges = [0, *sizes.cumsum().tolist()]
    per_class = values.size // len(sizes) + 1
    step = max(_NUMBERS_PER_RUN // per_class, 1) if values.shape[1] <= _WIDEST_SHARED else 1
    # Columns are sorted whole, each while it is in the cache.
    by_column = values.flags.f_contiguous and not values.flags.c_contiguous
    in_order = values.T.take(order, axis=1).T if by_column else None
    for first in range(0, len(sizes), step):
        classes = slice(first, min(first + step, len(sizes)))
        at = slice(edges[first], edges[classes.stop])
        if in_order is not None:
            rows = in_order[at]
        elif values.flags.c_contiguous:
            rows = values.take(order[at], axis=0)
        else:  # `take` would first copy the whole of an array with strides.
            rows = values[order[at]]
        yield classes, Run(rows, None if weights is None else weights[order[at]], sizes[classes])
