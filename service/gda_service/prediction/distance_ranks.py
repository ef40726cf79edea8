"""Typicality as a row's rank among held-out rows, for data that follow no known law.

Distances are first standardised by the law that Gaussian rows would follow. That lets one set of
ranks serve every class, rows with gaps, and later versions that have more rows.
"""

import numpy as np

from gda_service.core.types import Floats
from gda_service.schemas.calibration import DistanceRanks

_SHARES = np.array([1, 0.99, 0.95, *np.arange(9, 0, -1) / 10, 0.05, 0.025, 0.01, 0.005, 0.002, 0])
_LARGEST = 1e100
# In standardised distance for each unit of log-odds: about a normal tail's, at its 1% point.
_FASTEST_DECAY = 0.4


def standardised(ratios: Floats, numerator: Floats, denominator: Floats) -> Floats:
    """The cube root of an F variable is nearly normal (Wilson and Hilferty 1931)."""
    variance = 2 / (9 * numerator) + 2 / (9 * denominator)
    centre = 1 - 2 / (9 * numerator)
    return np.asarray(np.minimum((np.cbrt(ratios) - centre) / np.sqrt(variance), _LARGEST))


def ranks_of(distances: Floats, shares: Floats) -> DistanceRanks | None:
    """Of standardised distances, whose `shares` add up to 1. None if they are all alike."""
    values, at = np.unique(distances, return_inverse=True)
    if len(values) < 2:
        return None
    # A new row is as likely to be the furthest as any of these.
    beyond = np.bincount(at, shares)[::-1].cumsum()[::-1] * len(shares) / (len(shares) + 1)
    kept = np.unique(np.minimum((-beyond).searchsorted(-_SHARES), len(values) - 1))
    return DistanceRanks(distances=values[kept].tolist(), shares=beyond[kept].tolist())


def tails_by_rank(ranks: DistanceRanks, distances: Floats) -> Floats:
    """Past the furthest held-out row, the tail goes on falling as it did over their last tenth."""
    known, shares = np.array(ranks.distances), np.array(ranks.shares)
    log_odds = np.log(shares) - np.log1p(-shares)
    start = min(int((shares > 0.1).sum()), len(known) - 2)
    decay = (known[-1] - known[start]) / max(log_odds[start] - log_odds[-1], 1)
    outside = distances - np.clip(distances, known[0], known[-1])
    found = np.interp(distances, known, log_odds) - outside / max(decay, _FASTEST_DECAY)
    return np.asarray(np.exp(-np.logaddexp(0, -found)))
