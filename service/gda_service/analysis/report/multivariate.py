"""Tests of all the terms together."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from gda_service.core.types import Floats


def rao_f(
    log_wilks: Floats | float, n_terms: Floats | int, between: int, within: Floats | float
) -> tuple[Any, Any, Any]:
    """F and its degrees of freedom, given those `between` and `within` the classes."""
    numerator = np.multiply(n_terms, between, dtype=float)
    squares = np.square(n_terms) + between**2 - 5.0
    power = np.sqrt(np.where(squares > 0, (numerator**2 - 4) / np.maximum(squares, 1), 1))
    denominator = power * (within - (n_terms - between + 1) / 2) - numerator / 2 + 1
    return np.expm1(-log_wilks / power) * denominator / numerator, numerator, denominator


def tests_of_means(
    eigenvalues: Floats, n_terms: int, n_classes: int, size: float
) -> dict[str, Any]:
    logs = -np.log1p(eigenvalues)[::-1].cumsum()[::-1]  # of each function and those after it
    f, *freedom = map(float, rao_f(logs[0], n_terms, n_classes - 1, size - n_classes))
    earlier = np.arange(len(logs))
    chi_squares = -(size - 1 - (n_terms + n_classes) / 2) * logs
    freedoms = (n_terms - earlier) * (n_classes - 1 - earlier)
    columns = np.exp(logs), chi_squares, freedoms, chdtrc(freedoms, chi_squares)
    return {
        "wilks": {
            "statistic": np.exp(logs[0]),
            "f": f,
            "df": freedom,
            "p_value": fdtrc(freedom[0], freedom[1], f),
        },
        "pillai": (eigenvalues / (1 + eigenvalues)).sum(),
        "hotelling_lawley": eigenvalues.sum(),
        "dimension_tests": [
            dict(zip(("wilks", "chi_square", "df", "p_value"), row, strict=True))
            for row in zip(*(column.tolist() for column in columns), strict=True)
        ],
    }


def box_m(covariances: Floats, sizes: Floats) -> dict[str, Any]:
    """From each class's unbiased covariance, (K, D, D). All must be regular."""
    n_classes, n_terms, _ = covariances.shape
    freedom = sizes - 1
    pooled = np.tensordot(freedom / freedom.sum(), covariances, 1)
    losses = np.linalg.slogdet(pooled).logabsdet - np.linalg.slogdet(covariances).logabsdet
    statistic = max(float(freedom @ losses), 0)
    correction = (1 / freedom).sum() - 1 / freedom.sum()
    correction *= (2 * n_terms**2 + 3 * n_terms - 1) / (6 * (n_terms + 1) * (n_classes - 1))
    chi_square, df = statistic * (1 - correction), (n_classes - 1) * n_terms * (n_terms + 1) // 2
    return {
        "statistic": statistic,
        "chi_square": chi_square,
        "df": df,
        "p_value": chdtrc(df, chi_square),
    }
