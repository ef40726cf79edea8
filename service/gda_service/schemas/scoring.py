"""Options and replies of the routes that classify rows."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.base import (
    FAIL_FAST,
    Fraction,
    Label,
    Matrix,
    PriorMap,
    Schema,
    Vector,
    example,
)
from gda_service.schemas.rows import ColumnOptions, Rows

Extra = Literal[
    "log_probabilities",
    "scores",
    "log_odds",
    "log_likelihoods",
    "log_density",
    "mahalanobis",
    "typicality",
]


_Costs = Annotated[dict[str, Annotated[float, Field(ge=0, le=1e300)]], FAIL_FAST]


class Note(Schema):
    """Something that was repaired or looks doubtful."""

    code: str
    """Stable, for programs."""
    message: str
    """What was found, and what you might do."""


class RuleOptions(Schema):
    costs: Annotated[dict[str, _Costs], FAIL_FAST] | None = None
    """True label -> predicted label -> cost, such as `{"fault": {"ok": 20}}`. Other mistakes cost
    1, and right answers 0. Each row then gets the label of least expected cost. A version stores
    the rule that it was made with, and a call may override that."""
    threshold: Annotated[dict[str, Fraction], Field(max_length=1), FAIL_FAST] | None = None
    """One label and a probability, such as `{"fault": 0.2}`: predict that class when it is at
    least so probable, and otherwise the best of the others. It is stored and overridden as `costs`
    is. `{}` means no rule: the most probable class."""

    @property
    def states_rule(self) -> bool:
        return self.costs is not None or self.threshold is not None


class NoveltyOption(Schema):
    novelty: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Replies add `novel`, which is true for a row whose typicality is below this. With 0.01, about
    one ordinary row in a hundred is novel. A version stores the value that it was made with, and a
    call may override that; 0 turns it off."""


class DecisionOptions(RuleOptions):
    priors: Literal["uniform"] | PriorMap | None = None
    """Replace the model's priors for this call: `uniform`, or a map from each label to a positive
    number."""


class ScoringOptions(NoveltyOption, DecisionOptions, ColumnOptions):
    missing: Literal["error", "marginalize"] = "error"
    """What to do with a gap in a column that had none in training: refuse the request (the
    default), or integrate that column out. Any other gap is scored as learned."""


class PredictOptions(ScoringOptions):
    model: str | None = None
    """The model: `name`, `name@3` or `name@alias`. Needed when the path names none."""


class PosteriorOptions(PredictOptions):
    include: Annotated[list[Extra], FAIL_FAST] | None = None
    """Extra fields for the reply."""


class PredictRequest(PredictOptions, Rows):
    """Rows to classify."""


class PosteriorRequest(PosteriorOptions, Rows):
    """Rows to give class probabilities for."""


class ModelReply(Schema):
    model: str
    """The model's name."""
    version: int
    """The version that answered."""


class RowsReply(ModelReply):
    ids: list[object] | None = None
    """The `id` column, if one was named."""


_PREDICTION = {"model": "leaves", "version": 1, "classes": ["oak", "maple"], "labels": ["oak"]}


class Prediction(RowsReply):
    """The class of each row."""

    model_config = example(_PREDICTION)

    classes: list[Label]
    """The model's labels, in the order of every per-class list."""
    labels: list[Label]
    """The predicted label of each row. A tie goes to the later class."""
    novel: list[bool] | None = None
    """Under `novelty`: whether each row is unlike those that the model learned from."""
    n_missing: list[int] | None = None
    """Each row's gaps and unseen levels. It is there under `missing: "marginalize"`, for a model
    that learned gaps, and when a level is unseen."""
    notes: list[Note] | None = None
    """Names levels that the model never saw. Says when `typicality` is only approximate, or is 0
    because a row breaks a rule that held in all the training rows."""


class Posterior(Prediction):
    """The class probabilities of each row, with any extras named in `include`."""

    model_config = example(_PREDICTION | {"probabilities": [[0.90963232, 0.09036768]]})

    probabilities: Matrix
    """P(class given row), rows x classes."""
    log_probabilities: Matrix | None = None
    """Their logarithms, exact however small the probability."""
    scores: Matrix | None = None
    """log prior - log|C| / 2 - squared distance / 2, rows x classes, after any calibration. Their
    softmax is `probabilities`."""
    log_odds: Vector | None = None
    """For two classes: the log-odds of the second over the first."""
    log_likelihoods: Matrix | None = None
    """log p(row given class), rows x classes."""
    log_density: Vector | None = None
    """log p(row)."""
    mahalanobis: Matrix | None = None
    """The distance to each class's mean, in its standard deviations; not squared."""
    typicality: Vector | None = None
    """The chance that a new row of the most probable class lies at least this far out. Near 0, the
    row resembles nothing that the model has seen."""
