"""Dense linear algebra that NumPy lacks.

SciPy's LAPACK wrappers hold the GIL, which would stall the server for as long as a
large factor takes to invert. NumPy's products release it, so everything here is built on those.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gda_service.core.types import Bools, Floats, Ints

_DIRECT_INVERSE_SIZE = 32
_PANEL_WIDTH = 64
_TRIANGLE_PANEL_WIDTH = 256
_ROUNDING_IN_A_PIVOT = 1e-13
# NumPy's inner loop runs along the contiguous axis, and one this short is mostly overhead.
SHORT_ROW = 8


def is_by_column(rows: NDArray[Any]) -> bool:
    """Whether a column's numbers are neighbours in memory, as in a data frame."""
    return bool(rows.strides[0] < rows.strides[1])


def deviations_from(centre: Floats, rows: Floats, *, overwrite: bool = False) -> Floats:
    """(N, D). Short rows are laid out anew, by column."""
    if rows.shape[1] > SHORT_ROW or is_by_column(rows):
        return np.subtract(rows, centre, out=rows if overwrite else None)
    return np.subtract(rows.T, centre[:, None], out=np.empty(rows.shape[::-1])).T


def inverse_cholesky(matrices: Floats) -> Floats:
    """For each C in a stack (..., D, D), the lower triangular W with W C W' = I."""
    return _invert_lower(np.ascontiguousarray(np.linalg.cholesky(matrices), dtype=np.float64))


def standardise(matrices: Floats) -> tuple[Floats, Floats]:
    """Correlation matrices and standard deviations; the variances must be positive."""
    deviations = np.sqrt(diagonals(matrices))
    correlations = matrices / deviations[..., :, None]
    correlations /= deviations[..., None, :]
    return correlations, deviations


def diagonals(matrices: Floats) -> Floats:
    """A read-only view of each matrix's diagonal."""
    view: Floats = matrices.diagonal(0, -2, -1)
    return view


def add_to_diagonals(matrices: Floats, amounts: Floats | float) -> Floats:
    """In place."""
    np.einsum("...ii->...i", matrices)[...] += amounts
    return matrices


def eigenvalues_exceed(matrices: Floats, bound: float) -> Bools:
    """Whether each symmetric matrix's eigenvalues all exceed `bound`, for the price of a factor."""
    shifted = add_to_diagonals(matrices.copy(), -bound)
    if _has_cholesky(shifted):
        return np.ones(len(shifted), dtype=bool)
    return np.array([len(shifted) > 1 and _has_cholesky(matrix) for matrix in shifted], dtype=bool)


def pivot_order(matrix: Floats, thresholds: Sequence[float]) -> Ints:
    """The columns in the order of a Cholesky factorisation with threshold pivoting.

    Each pass takes, in their own order, those whose pivot is above its threshold. The rest go last.
    """
    factor = np.empty_like(matrix)  # one row for each column taken
    taken: list[int] = []
    for threshold in thresholds:
        waiting = np.delete(np.arange(len(matrix)), taken)
        for start in range(0, len(waiting), _PANEL_WIDTH):
            columns, done = waiting[start : start + _PANEL_WIDTH], len(taken)
            panel = matrix[columns] - factor[:done, columns].T @ factor[:done]
            for column, row in zip(columns.tolist(), panel, strict=True):
                recent = factor[done : len(taken)]
                row -= recent[:, column] @ recent
                if row[column] > threshold:
                    factor[len(taken)] = row / math.sqrt(row[column])
                    taken.append(column)
    return np.array([*taken, *np.delete(np.arange(len(matrix)), taken)], dtype=np.intp)


def low_rank_root(matrix: Floats, rank: int) -> Floats:
    """R, of at most `rank` rows, with R'R equal to the matrix: Cholesky's factor with pivoting."""
    root, whole = np.zeros((rank, len(matrix))), np.maximum(matrix.diagonal(), 1e-300)
    left = matrix.diagonal().copy()
    for done in range(rank):
        if left[pivot := (left / whole).argmax()] <= _ROUNDING_IN_A_PIVOT * whole[pivot]:
            return root[:done]
        root[done] = (matrix[pivot] - root[:done, pivot] @ root[:done]) / math.sqrt(left[pivot])
        left -= root[done] ** 2
    return root


def _has_cholesky(matrix: Floats) -> bool:
    try:
        return math.isfinite(np.linalg.cholesky(matrix).sum())
    except np.linalg.LinAlgError:
        return False


def _invert_lower(lower: Floats) -> Floats:
    """In place."""
    size = lower.shape[-1]
    if size <= _DIRECT_INVERSE_SIZE:
        # Inverting the transpose needs no row swaps, so the other triangle stays exactly zero.
        lower[...] = np.linalg.inv(lower.mT).mT
        return lower
    # inv([[A, 0], [B, C]]) = [[inv A, 0], [-inv C B inv A, inv C]]
    half = size // 2
    first = _invert_lower(lower[..., :half, :half])
    second = _invert_lower(lower[..., half:, half:])
    # Panels that stop at the triangles' diagonals spare half of the arithmetic.
    product, step = np.empty_like(lower[..., half:, :half]), _TRIANGLE_PANEL_WIDTH
    for at in range(0, half, step):
        product[..., at : at + step] = lower[..., half:, at:half] @ first[..., at:, at : at + step]
    for at in range(0, size - half, step):
        rows = -second[..., at : at + step, : at + step] @ product[..., : at + step, :]
        lower[..., half + at : half + at + step, :half] = rows
    return lower
