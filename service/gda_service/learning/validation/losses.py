"""How well a model scored a sample of rows, and whether another did better by more than chance."""

import math
from typing import NamedTuple, Self

import numpy as np

from gda_service.core.model import Model
from gda_service.core.statistics import Statistics
from gda_service.core.types import Bools, Floats, Note
from gda_service.errors import InvalidError
from gda_service.learning.validation.folds import Averaging, Sample
from gda_service.prediction.tally import RowResults

WORSE_THAN_BASE_RATES = "worse_than_base_rates"
_CLEARLY_WORSE = 1.05
# Without a cap on each row's log-loss, a few outliers or one mistyped value would decide.
_CAP = -math.log(1e-4)
# If a model is right, another makes its data r times likelier with a chance of at most 1 / r.
_DECISIVE_LIKELIHOOD_RATIO = 100


def losses_by_row(results: RowResults, is_right: Bools, joint: Floats) -> Floats:
    """A row (N,) for each field of `Losses`. `joint` is log p(row, label), less a constant."""
    log_losses = -results.log_truth
    capped = np.minimum(log_losses, _CAP)
    return np.array([results.squared_errors, log_losses, capped, -joint, is_right])


class Losses(NamedTuple):
    """Means over the rows."""

    brier: float
    log_loss: float
    capped_log_loss: float
    joint_log_loss: float  # -log p(row, label), less a constant
    accuracy: float

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, by_row: Floats, shares: Floats) -> Self:
        losses = cls(*(by_row @ shares).tolist())
        return losses._replace(accuracy=min(losses.accuracy, 1.0))

    def beats(self, other: Losses, averaging: Averaging, same_features: bool) -> bool:
        """By more than noise, on the labels or, over the same features, on the rows too."""
        gain = other.capped_log_loss - self.capped_log_loss
        if same_features:
            gain = max(gain, other.joint_log_loss - self.joint_log_loss)
        return gain * averaging.effective_size > math.log(_DECISIVE_LIKELIHOOD_RATIO)


def base_rate_notes(model: Model, statistics: Statistics, sample: Sample) -> list[Note]:
    """Say so if always answering with the class fractions beats the model on its training rows."""
    fractions = statistics.counts / statistics.total
    (shares, _, baseline), log_loss = sample.averaging(fractions), 0.0
    try:
        for at, scores in model.score(sample.values, fractions):
            log_loss -= float(scores.log_probability_of(sample.codes[at]) @ shares[at])
    except InvalidError:
        return []  # A row is too far from some class to be scored.
    return compared_with_base_rates(log_loss, baseline, "On its own training rows")


def compared_with_base_rates(log_loss: float, baseline: float, measured: str) -> list[Note]:
    if log_loss <= _CLEARLY_WORSE * baseline + 1e-9:
        return []
    message = (
        f"{measured}, this model's log-loss is {log_loss:.3g}. Always answering with the base "
        f"rates gives {baseline:.3g}, which is better, so do not trust its probabilities. "
        'Try "calibrate", or another variant.'
    )
    return [Note(WORSE_THAN_BASE_RATES, message)]
