"""One feature in each class: a number's normal distribution, or a category's shares."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from gda_service.analysis.checks import named_category, used_columns
from gda_service.budget import Budget
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.types import Floats
from gda_service.errors import InvalidError, listing, quote
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.analysis import DistributionOptions

_SMALLEST_SHARE = 1e-12


def describe_distribution(
    predictor: Predictor, options: DistributionOptions, budget: Budget
) -> dict[str, Any]:
    model, above, below = predictor.model, options.above, options.below
    names = model.encoding.names
    if options.feature is None and len(names) > 1:
        raise InvalidError("no_feature", f'Give "feature": one of {listing(names)}.')
    if above is not None and below is not None and above > below:
        raise InvalidError("empty_range", '"above" is greater than "below". Swap them.')
    name = names[0] if options.feature is None else options.feature
    if (category := named_category(model, [name])) is not None:
        return _of_category(model, category, options, budget)
    budget.reserve_reply(7 * len(model.classes), "Raise the limit.")
    (column,) = used_columns(model, [name], "feature")
    means, variances = _measured_moments(predictor, column)
    deviations = np.broadcast_to(np.sqrt(variances), len(model.classes)).tolist()
    items = [
        {
            "label": label,
            "mean": mean,
            "sd": sd,
            "probability": probability_between(mean, sd, above, below),
            "interval": central_interval(mean, sd, options.coverage),
        }
        for label, mean, sd in zip(model.classes, means.tolist(), deviations, strict=True)
    ]
    _add_gaps(items, model, int(model.encoding.owners[model.used[column]]))
    return {"feature": model.used_features[column], "items": items}


def _of_category(
    model: Model, j: int, options: DistributionOptions, budget: Budget
) -> dict[str, Any]:
    name, column, shares = (
        model.encoding.names[j],
        model.encoding.columns[j],
        model.frequencies_of(j),
    )
    if options.above is not None or options.below is not None:
        detail = f'{quote(name)} is a category, so it has no range. Leave out "above" and "below".'
        raise InvalidError("not_a_number", detail)
    budget.reserve_reply(shares.size + len(shares), "Raise the limit.")
    n_levels = len(column.levels)
    items = [
        {"label": label, "shares": row[:n_levels]}
        | ({"other": row[n_levels]} if column.is_pooled else {})
        for label, row in zip(model.classes, shares.tolist(), strict=True)
    ]
    _add_gaps(items, model, j)
    return {"feature": name, "levels": column.levels, "items": items}


def _add_gaps(items: list[dict[str, Any]], model: Model, j: int) -> None:
    if model.encoding.columns[j].has_gaps:
        for item, share in zip(items, model.frequencies_of(j)[:, -1].tolist(), strict=True):
            item["missing"] = share


def _measured_moments(predictor: Predictor, column: int) -> tuple[Floats, Floats]:
    """Means (K,) and variances (G,), without the cells that a full covariance took as filled."""
    model, feature = predictor.model, predictor.model.used[column]
    variances = model.variant.structure.variances(model.covariance, len(model.used))[:, column]
    means, fills = model.means[:, column], model.encoding.fills
    if isinstance(model, MixedModel) or feature not in fills.features:
        return means, variances
    fill = fills.values[fills.features.searchsorted(feature)]
    seen, gaps = model.frequencies_of(int(model.encoding.owners[feature])).T
    shifts = np.divide(means - fill, seen, out=np.zeros(len(seen)), where=seen > 0)
    between = gaps * seen * shifts**2
    if model.variant.shared:
        counts = np.array(predictor.description.counts or model.priors)
        between, seen = (
            np.average(each, weights=counts, keepdims=True) for each in (between, seen)
        )
    left = np.maximum(variances - between, _SMALLEST_SHARE * variances)
    return fill + shifts, np.where(seen > 0, left / np.maximum(seen, _SMALLEST_SHARE), variances)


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
