"""One feature's normal distribution in each class."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from gda_service.analysis.checks import used_columns
from gda_service.budget import Budget
from gda_service.errors import InvalidError, listing
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.analysis import DistributionOptions


def describe_distribution(
    predictor: Predictor, options: DistributionOptions, budget: Budget
) -> dict[str, Any]:
    model, above, below = predictor.model, options.above, options.below
    budget.reserve_reply(6 * len(model.classes), "Raise the limit.")
    if options.feature is None and len(model.features) > 1:
        raise InvalidError("no_feature", f'Give "feature": one of {listing(model.features)}.')
    if above is not None and below is not None and above > below:
        raise InvalidError("empty_range", '"above" is greater than "below". Swap them.')
    name = model.features[0] if options.feature is None else options.feature
    (column,) = used_columns(model, [name], "feature")
    variances = model.variant.structure.variances(model.covariance, len(model.used))[:, column]
    deviations = np.broadcast_to(np.sqrt(variances), len(model.classes)).tolist()
    items = [
        {
            "label": label,
            "mean": mean,
            "sd": sd,
            "probability": probability_between(mean, sd, above, below),
            "interval": central_interval(mean, sd, options.coverage),
        }
        for label, mean, sd in zip(
            model.classes, model.means[:, column].tolist(), deviations, strict=True
        )
    ]
    return {"feature": model.used_features[column], "items": items}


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
