"""Options and replies of the routes that classify rows."""

from typing import Annotated, Literal, TypeAlias

from gda_service.schemas.base import FAIL_FAST, Label, Matrix, PriorMap, Schema, Vector, example
from gda_service.schemas.rows import ColumnOptions, Rows

Extra: TypeAlias = Literal[
    "log_probabilities", "scores", "log_odds", "log_likelihoods", "log_density"
]


class ScoringOptions(ColumnOptions):
    priors: Literal["uniform"] | PriorMap | None = None
    """Replace the model's priors for this call: `uniform`, or a map from each label to a positive
    number."""
    missing: Literal["error"] = "error"
    """What to do with a `null` feature."""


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


class Posterior(Prediction):
    """The class probabilities of each row, with any extras named in `include`."""

    model_config = example(_PREDICTION | {"probabilities": [[0.90963232, 0.09036768]]})

    probabilities: Matrix
    """P(class given row), rows x classes."""
    log_probabilities: Matrix | None = None
    """Their logarithms, exact however small the probability."""
    scores: Matrix | None = None
    """log prior - log|C| / 2 - squared distance / 2, rows x classes."""
    log_odds: Vector | None = None
    """For two classes: the log-odds of the second over the first."""
    log_likelihoods: Matrix | None = None
    """log p(row given class), rows x classes."""
    log_density: Vector | None = None
    """log p(row)."""
