"""Options and replies of the routes that measure how well models classify."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.base import FAIL_FAST, ColumnName, Label, Schema, Seed, VariantName
from gda_service.schemas.fitting import EstimationOptions, TrainingOptions, VariantOption
from gda_service.schemas.rows import LabelledRows, LabelOptions
from gda_service.schemas.scoring import DecisionOptions, ModelReply, Note

Count = int | float


class EvaluateOptions(DecisionOptions, LabelOptions):
    missing: Literal["error", "marginalize", "drop"] = "error"
    """What to do with a gap: refuse the request (the default), score the row without it, or drop
    the row."""


class EvaluateRequest(EvaluateOptions, LabelledRows):
    """Labelled rows to score the model on."""


class Results(Schema):
    errors: Count
    """Rows given the wrong class. Here and below, a row counts by its weight."""
    accuracy: float
    """The share given the right one."""
    log_loss: float
    """The mean of -log P(true class)."""
    confusion: list[list[Count]]
    """Rows by [true class][predicted class]."""


class Scope(Schema):
    n_rows: Count
    """The rows that were scored."""
    dropped_rows: int
    """Rows left out under `missing: "drop"`."""
    classes: list[Label]
    """The order of `confusion`."""
    notes: list[Note]
    """What was left out or looks doubtful."""


class ClassResults(Schema):
    """How one class fared."""

    label: Label
    """The class."""
    precision: float | None
    """The share of rows given this class that have it. Null if none was given it."""
    recall: float | None
    """The share of rows with this class that were given it. Null if none has it."""
    support: Count
    """The rows that have it."""


class Evaluation(Results, Scope, ModelReply):
    """How well a model classifies the given rows."""

    per_class: list[ClassResults]
    """One per class."""


class CompareOptions(TrainingOptions, EstimationOptions, VariantOption):
    variants: Annotated[list[VariantName], Field(min_length=1), FAIL_FAST] | None = None
    """The variants to compare. The default is `variant` or, without that, all within the limits."""
    folds: Annotated[int, Field(ge=2, le=1000)] | Literal["loo"] = 10
    """The number of stratified folds, 10 unless given; or `loo`, to leave out one row at a time."""
    seed: Seed = 0
    """Decides which rows fall in which fold: 0 unless given."""
    groups: ColumnName | None = None
    """A column, such as a patient's number, whose rows of one value stay in one fold."""


class CompareRequest(CompareOptions, LabelledRows):
    """Labelled rows to cross-validate on, and how to fit them."""


class VariantResults(Results):
    """One variant's results on rows that it had not seen."""

    variant: VariantName
    """The variant."""
    folds: int | Literal["loo"]
    """How it was cross-validated."""
    n_parameters: int
    """Free numbers in its fit to all the rows."""
    bic: float
    """That fit's -2 log-likelihood + n_parameters log N. Lower is better, between variants that
    ignore the same features."""
    notes: list[Note]
    """What that fit repaired, and why `folds` is not what was asked for."""


class Comparison(Scope):
    """The variants, cross-validated on the same folds."""

    best: VariantName
    """The fewest errors, and of those the lowest log-loss."""
    baseline_accuracy: float
    """What always answering the largest class would score."""
    items: list[VariantResults]
    """One per variant."""
