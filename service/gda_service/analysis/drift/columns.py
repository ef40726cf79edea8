"""Test each column of a batch against the training rows, and keep its clearest change."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gda_service.analysis.drift.batch import LevelCounts, NumberSums
from gda_service.analysis.drift.significance import p_of_excess, p_of_shares, worth_of_a_row
from gda_service.core.encoding import Encoding
from gda_service.core.indicators import Overall
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Label

_OF_A_NUMBER = "mean", "deviation", "gaps"


class Change(NamedTuple):
    """As `FeatureDrift`, though `p_value` allows only for the tests within this column."""

    feature: str
    shift: float | None
    p_value: float
    measure: str
    expected: float
    observed: float
    level: Label | None = None
    element: int | None = None


def worths_of_numbers(encoding: Encoding, serial: Floats, sums: NumberSums, n_rows: int) -> Floats:
    """(2, numbers): of values and of gaps. `serial` has the training autocorrelations."""
    in_training = np.zeros((2, len(serial)))
    in_training[0], in_training[1, encoding.fills.features] = (
        serial,
        serial[encoding.fills.indicators],
    )
    return worth_of_a_row(in_training[:, encoding.numbers], sums.autocorrelations(n_rows))


def number_changes(
    statistics: Statistics, training: Overall, sums: NumberSums, n_rows: int, worths: Floats
) -> Iterator[Change]:
    """Skew is met by taking the larger of the two variances.

    A batch that has drawn an outlier shows it in its own variance, and one that has drawn none is
    judged by that of the training rows. A fall in variance is not tested: without the training
    rows' fourth moments, it cannot be told from drawing no outlier.
    """
    means, squares, fourths = sums.moments
    n_old = statistics.effective_size
    sizes = sums.counts * worths[0], n_old * training.shares * worths[0]
    own = np.maximum(squares - means**2, 0)
    variances = np.where(sums.is_constant, squares, np.maximum(own, 1))
    # The square of a Gaussian has a variance of 2; a smaller estimate is not to be trusted.
    of_squares = np.maximum(fourths - squares**2, 2 * np.maximum(own, 1) ** 2)
    gaps, usual_gaps = 1 - sums.counts / n_rows, np.clip(1 - training.shares, 0, 1)
    p_values = np.array(
        [
            2 * p_of_excess(np.abs(means), variances, *sizes),
            p_of_excess(own - 1, of_squares, *sizes),
            p_of_shares(gaps, usual_gaps, n_rows * worths[1], n_old * worths[1]),
        ]
    )
    p_values[1:] = np.where(p_values[1:] < 0.5, p_values[1:], 1)
    p_values[0, sums.counts == 0] = np.inf
    expected = training.means, training.deviations, usual_gaps
    observed = training.means + means * sums.units, np.sqrt(own) * sums.units, gaps
    has_no_shift = (sums.counts == 0) | (sums.is_constant & (means != 0))
    start = 0
    for name, column in zip(statistics.encoding.names, statistics.encoding.columns, strict=True):
        if column.size:
            tests = p_values[:, start : start + column.size]
            measure, element = divmod(int(tests.argmin()), column.size)
            j, start = start + element, start + column.size
            yield Change(
                name,
                None if has_no_shift[j] else float(means[j]),
                float(tests.min() * tests.size),
                _OF_A_NUMBER[measure],
                float(expected[measure][j]),
                float(observed[measure][j]),
                element=element if column.kind == "vector" else None,
            )


def level_changes(
    statistics: Statistics, counts: LevelCounts, n_rows: int, serial: Floats
) -> Iterator[Change]:
    encoding = statistics.encoding
    shares = np.clip(statistics.counts @ statistics.means / statistics.total, 0, 1)
    for at, j in enumerate(counts.columns):
        column, observed = encoding.columns[j], counts.of(at) / n_rows
        expected, n_levels = np.zeros(len(observed)), len(column.levels)
        is_learnt = np.array([True] * n_levels + [column.is_pooled, column.has_gaps])
        expected[is_learnt] = shares[encoding.starts[j] : encoding.starts[j + 1]]
        own = serial[encoding.starts[j] : encoding.starts[j + 1]].max()
        worth = worth_of_a_row(own, counts.autocorrelation(at))
        p_values = p_of_shares(
            observed, expected, n_rows * worth, statistics.effective_size * worth
        )
        # Of levels that are equally clear, as the two of a pair are, the one that has grown.
        worst = int(np.lexsort((expected - observed, p_values.astype(np.float32)))[0])
        yield Change(
            encoding.names[j],
            float(observed[worst] - expected[worst]),
            float(p_values[worst] * np.count_nonzero(observed + expected)),
            ("level", "other_levels", "gaps")[max(worst - n_levels + 1, 0)],
            float(expected[worst]),
            float(observed[worst]),
            level=column.levels[worst] if worst < n_levels else None,
        )
