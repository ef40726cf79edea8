"""One feature's normal distribution in each class."""

import math
from statistics import NormalDist


def probability_between(mean: float, sd: float, above: float | None, below: float | None) -> float:
    low = -math.inf if above is None else (above - mean) / sd
    high = math.inf if below is None else (below - mean) / sd
    # Work in whichever tail the range lies, where small probabilities keep their digits.
    if high < -low:
        low, high = -high, -low
    return (math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2))) / 2


def central_interval(mean: float, sd: float, coverage: float) -> tuple[float, float]:
    reach = -NormalDist().inv_cdf((1 - coverage) / 2) * sd
    return mean - reach, mean + reach
