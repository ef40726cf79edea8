"""Options and replies of the routes that measure how well models classify."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.base import (
    FAIL_FAST,
    AnyVariantName,
    ColumnName,
    Label,
    Schema,
    Seed,
    Vector,
)
from gda_service.schemas.fitting import EstimationOptions, TrainingOptions, VariantOption
from gda_service.schemas.rows import LabelledRows, LabelOptions, UnlabelledOption
from gda_service.schemas.scoring import DecisionOptions, ModelReply, Note

Count = int | float
_Compared = AnyVariantName | Literal["auto"]


class EvaluateOptions(DecisionOptions, UnlabelledOption, LabelOptions):
    missing: Literal["error", "marginalize", "drop"] = "error"
    """What to do with a gap in a column that had none in training: refuse the request (the
    default), score the row without it, or drop the row."""
    include: Annotated[list[Literal["curves"]], FAIL_FAST] | None = None
    """`curves` adds each class's ROC, precision-recall and reliability points."""


class EvaluateRequest(EvaluateOptions, LabelledRows):
    """Labelled rows to score the model on."""


class Results(Schema):
    errors: Count
    """Rows given the wrong class. Here and below, a row counts by its weight."""
    accuracy: float
    """The share given the right one."""
    balanced_accuracy: float
    """The mean recall of the classes that have rows."""
    log_loss: float
    """The mean of -log P(true class)."""
    brier: float
    """The mean squared error of the probabilities, summed over classes."""
    auc: float | None
    """The area under the ROC curve of each class against the rest, averaged over the classes that
    have rows. Null if only one has."""
    average_precision: float | None
    """The area under the precision-recall curve, averaged in the same way."""
    confusion: list[list[Count]]
    """Rows by [true class][predicted class]."""


class Scope(Schema):
    n_rows: Count
    """The rows that were scored."""
    baseline_accuracy: float
    """What always answering their largest class would score."""
    baseline_log_loss: float
    """What always answering with their class fractions would score."""
    dropped_rows: int
    """Rows left out under `missing: "drop"`."""
    classes: list[Label]
    """The order of `confusion`."""
    notes: list[Note]
    """What was left out or looks doubtful."""


class _Curve(Schema):
    thresholds: Vector
    """From the highest down. A point is what that `threshold` for the class would give."""


class RocCurve(_Curve):
    """The rows that are found, against the false alarms."""

    false_positive_rate: Vector
    """The share of other rows that are given the class."""
    true_positive_rate: Vector
    """The share of its own rows that are."""


class PrecisionRecallCurve(_Curve):
    """How often the class is right, against the rows that are found."""

    precision: Vector
    """The share of rows given the class that have it."""
    recall: Vector
    """The share of its rows that are given it."""


class ReliabilityCurve(Schema):
    """Rows grouped by their probability of the class, in tenths. Empty groups are left out."""

    thresholds: Vector
    """Where each group starts."""
    mean_probability: Vector
    """What the model said of the group."""
    observed_share: Vector
    """The share of it that has the class."""
    n_rows: Vector
    """Its size."""


class Curves(Schema):
    """One class against the rest, with at most 200 points to a curve."""

    roc: RocCurve
    """The receiver operating characteristic."""
    precision_recall: PrecisionRecallCurve
    """More telling than `roc` for a rare class."""
    reliability: ReliabilityCurve
    """Whether the probabilities mean what they say."""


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
    auc: float | None
    """The area under its ROC curve. Null if no row has the class, or all do."""
    average_precision: float | None
    """The area under its precision-recall curve. Null when `auc` is."""
    curves: Curves | None = None
    """If `include` asks for them, and `auc` is not null."""


class Evaluation(Results, Scope, ModelReply):
    """How well a model classifies the given rows."""

    per_class: list[ClassResults]
    """One per class."""


class CompareOptions(TrainingOptions, EstimationOptions, VariantOption):
    variants: Annotated[list[_Compared], Field(min_length=1), FAIL_FAST] | None = None
    """The variants to compare. The default is the one that `variant` names, or all six plain
    ones within the limits. `auto` and `flexible` are judged by making their whole choice again in
    each fold; as `variant`, either is added to the default."""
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

    variant: _Compared
    """The variant."""
    folds: int | Literal["loo"]
    """How it was cross-validated."""
    n_parameters: int
    """Free numbers in its fit to all the rows."""
    bic: float
    """That fit's -2 log-likelihood + n_parameters log N. Lower is better, between variants that
    ignore the same features."""
    notes: list[Note]
    """What that fit would note, and why `folds` is not what was asked for."""


class Comparison(Scope):
    """The variants, cross-validated on the same folds."""

    best: _Compared
    """By the rule that `auto` uses: the lowest log-loss, or plain `qda` if that is within noise of
    it."""
    items: list[VariantResults]
    """One per variant."""
