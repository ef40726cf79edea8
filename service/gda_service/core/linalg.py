"""Dense linear algebra that NumPy lacks.

SciPy's LAPACK wrappers hold the interpreter lock, which would stall the server for as long as a
large factor takes to invert. NumPy's products release it, so everything here is built on those.
"""

import numpy as np

from gda_service.core.types import Bools, Floats

_DIRECT_INVERSE_SIZE = 32


def inverse_cholesky(matrices: Floats) -> Floats:
    """For each C in a stack (..., D, D), the lower triangular W with W C W' = I."""
    # Unit variances keep the pivoting in `inv` from depending on the features' units.
    correlations, deviations = standardise(matrices)
    return (
        _invert_lower(np.asarray(np.linalg.cholesky(correlations), dtype=np.float64))
        / deviations[..., None, :]
    )


def standardise(matrices: Floats) -> tuple[Floats, Floats]:
    """Correlation matrices and standard deviations; the variances must be positive."""
    deviations = np.sqrt(diagonals(matrices))
    correlations = matrices / deviations[..., :, None]
    correlations /= deviations[..., None, :]
    return correlations, deviations


def diagonals(matrices: Floats) -> Floats:
    """A writable view of each matrix's diagonal."""
    view: Floats = np.einsum("...ii->...i", matrices)
    return view


def eigenvalues_exceed(matrices: Floats, bound: float) -> Bools:
    """Whether each symmetric matrix's eigenvalues all exceed `bound`, for the price of a factor."""
    shifted = matrices.copy()
    diagonals(shifted)[...] -= bound
    return np.array([_has_cholesky(matrix) for matrix in shifted], dtype=bool)


def _has_cholesky(matrix: Floats) -> bool:
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix).trace()))
    except np.linalg.LinAlgError:
        return False


def _invert_lower(lower: Floats) -> Floats:
    size = lower.shape[-1]
    if size <= _DIRECT_INVERSE_SIZE:
        return np.tril(np.linalg.inv(lower)).astype(np.float64, copy=False)
    # inv([[A, 0], [B, C]]) = [[inv A, 0], [-inv C B inv A, inv C]]
    half = size // 2
    inverse = np.zeros_like(lower)
    first = inverse[..., :half, :half] = _invert_lower(lower[..., :half, :half])
    second = inverse[..., half:, half:] = _invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -second @ (lower[..., half:, :half] @ first)
    return inverse
