"""Tests of one column at a time. Each number of a vector is tested by itself."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from gda_service.analysis.report.multivariate import rao_f
from gda_service.core.encoding import Encoding
from gda_service.core.indicators import measured, overall
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Ints


class Inverses(NamedTuple):
    """With T the total scatter of the D terms and W that within classes, inv T = inv W - L L'."""

    terms: Ints  # (D,): positions among the features
    root: Floats  # (D, D): R, such that inv W = R'R
    loss: Floats  # (D, S): L


def feature_tests(statistics: Statistics, inverses: Inverses | None) -> Iterator[dict[str, object]]:
    encoding = statistics.encoding
    of_numbers = dict(
        zip(encoding.numbers.tolist(), _analyses_of_variance(statistics), strict=True)
    )
    for name, features in _tested(encoding):
        alone = of_numbers.get(features[0]) or _independence(statistics, features)
        found = *alone, *_partial_test(statistics, inverses, features)
        numbers = (float(number) if math.isfinite(number) else None for number in found)
        fields = "feature", "f", "p_value", "f_to_remove", "p_to_remove"
        yield dict(zip(fields, (name, *numbers), strict=True))


def _tested(encoding: Encoding) -> Iterator[tuple[str, range]]:
    for name, column, start in zip(
        encoding.names, encoding.columns, encoding.starts.tolist(), strict=False
    ):
        if column.kind == "vector":
            yield from (
                (encoding.features[j], range(j, j + 1)) for j in range(start, start + column.size)
            )
        else:
            yield name, range(start, start + column.n_features)


@np.errstate(all="ignore")
def _analyses_of_variance(statistics: Statistics) -> Iterator[tuple[float, float]]:
    shares, means, squares = (each[:, statistics.encoding.numbers] for each in measured(statistics))
    between = statistics.counts @ (shares * (means - overall(statistics).means) ** 2)
    n_classes = np.count_nonzero(shares, axis=0)
    freedom = n_classes - 1, statistics.sizes @ shares - n_classes
    f = between / freedom[0] / (squares.sum(axis=0) / freedom[1])
    f[~np.isfinite(f)] = np.nan
    return zip(f.tolist(), fdtrc(*freedom, f).tolist(), strict=True)


def _independence(statistics: Statistics, levels: range) -> tuple[float, float]:
    """Pearson's test of the table of classes by levels."""
    observed = statistics.sizes[:, None] * statistics.means[:, levels]
    expected = np.outer(statistics.sizes, observed.sum(axis=0)) / statistics.size
    if not (freedom := (len(observed) - 1) * (len(levels) - 1)):
        return math.nan, math.nan
    chi_square = ((observed - expected) ** 2 / expected).sum()
    return chi_square / freedom, chdtrc(freedom, chi_square)


def _partial_test(
    statistics: Statistics, inverses: Inverses | None, features: range
) -> tuple[float, float]:
    """Partial Wilks' lambda is the determinant of their block of inv T over that of inv W."""
    if inverses is None:
        return math.nan, math.nan
    at = slice(*inverses.terms.searchsorted([features.start, features.stop]))
    root, loss = inverses.root[:, at], inverses.loss[at]
    if not len(loss):
        return math.nan, math.nan
    relative = np.linalg.solve(np.linalg.qr(root, mode="r").T, loss)
    lost = np.minimum(np.linalg.svdvals(relative) ** 2, 1 - 1e-16)
    n_classes, n_others = len(statistics.classes), len(inverses.terms) - len(loss)
    within = statistics.size - n_classes - n_others
    f, numerator, denominator = rao_f(np.log1p(-lost).sum(), len(loss), n_classes - 1, within)
    return f, fdtrc(numerator, denominator, f)
