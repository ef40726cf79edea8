"""What held-out rows say of a model: how to correct its answers, and how good it is."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from gda_service.schemas.base import FAIL_FAST, Fraction, Positive, Schema

SMALLEST_SCALE, LARGEST_SCALE = 1e-100, 1e6


class Calibration(Schema):
    """The posterior is the softmax of log prior + offset + scale x log p(row given class)."""

    scale: Annotated[float, Field(ge=SMALLEST_SCALE, le=LARGEST_SCALE)]
    """Under 1 where the Gaussians alone would be too confident."""
    offsets: Annotated[dict[str, Annotated[float, Field(ge=-1e6, le=1e6)]], FAIL_FAST]
    """By label. A class that is not listed has 0."""


_POINTS = Field(min_length=2, max_length=100)


class DistanceRanks(Schema):
    """How far held-out rows lay from their classes. Typicality is a row's rank among them."""

    distances: Annotated[list[Annotated[float, Field(ge=-1e100, le=1e100)]], _POINTS]
    """Rising, and scaled so that those of Gaussian rows would be about standard normal."""
    shares: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], _POINTS]
    """The share of rows that lay at least so far out."""
    in_time_order: bool = False
    """Whether neighbouring rows were alike, as a sensor's readings are, and so were held out
    together."""

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        rise = all(low < high for low, high in pairwise(self.distances))
        fall = all(low <= high for high, low in pairwise(self.shares))
        if not (rise and fall and len(self.distances) == len(self.shares)):
            raise ValueError("should have a falling share for each rising distance")
        return self


Autocorrelations = Annotated[dict[str, Annotated[float, Field(gt=0, lt=1)]], FAIL_FAST]


class Validation(Schema):
    """What to expect on new rows, with the classes mixed as the priors say. It is from
    cross-validation in the fit, corrected for having picked the best candidate."""

    n_rows: Positive
    """The rows in that fit. Updates keep these figures."""
    accuracy: Fraction
    """The share of rows whose most probable class is right."""
    log_loss: float
    """The mean of -log P(true class)."""
    auc: Fraction | None
    """The area under the ROC curve, averaged over the classes. Null for one class."""
    baseline_accuracy: Fraction
    """What always answering the likeliest class would score."""
    baseline_log_loss: float
    """What always answering with the priors would score."""
