"""Options and replies of the routes that show what a model has learnt."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.base import (
    ColumnName,
    GivenLabels,
    Label,
    Matrix,
    Schema,
    Seed,
    Vector,
    example,
)
from gda_service.schemas.rows import Cell, ColumnOptions, Rows
from gda_service.schemas.scoring import ModelReply, Note, RowsReply, ScoringOptions
from gda_service.schemas.summary import NumberedPageOptions, Page

_LEAVES = {"model": "leaves", "version": 1}


class BoundaryOptions(NumberedPageOptions):
    classes: Annotated[GivenLabels, Field(min_length=2, max_length=2)] | None = None
    """Two labels, to get their boundary alone: the log-odds of the second over the first."""


class Boundary(Schema):
    """Where two classes are equally probable: x'Qx + l'x + c = 0."""

    classes: list[Label]
    """The pair. x'Qx + l'x + c is the log-odds of the second over the first."""
    quadratic: Matrix | None
    """Q, D x D. Null when the boundary is linear."""
    linear: Vector
    """l, one per feature."""
    constant: float
    """c."""
    shape: str
    """With one feature `point` or `two_points`. With two, `line`, `circle`, `ellipse`, `parabola`,
    `hyperbola`, `parallel_lines` or `crossing_lines`. With more, `plane`, `sphere`, `ellipsoid`,
    `paraboloid`, `hyperboloid`, `cylinder`, `cone` or `parallel_planes`. In any, `none` (one class
    always wins), `touching` (it only just does) or `everywhere` (the classes are the same)."""
    thresholds: Vector | None
    """With one feature, the values at which the decision changes, ascending."""


class BoundaryPage(Page, ModelReply):
    """One page of boundaries, a pair of classes each."""

    features: list[str]
    """The D variables of the equations: the numbers that are not ignored, and such as `colour=red`
    or `age=(missing)`, which are 1 in the rows that have that level or gap."""
    items: list[Boundary]
    """The pairs, in class order."""


class DistributionOptions(Schema):
    feature: ColumnName | None = None
    """The feature, which may be left out if there is only one; or a vector's `name[0]`."""
    above: float | None = None
    """The range's lower end; open if not given."""
    below: float | None = None
    """The range's upper end; open if not given."""
    coverage: Annotated[float, Field(gt=0, lt=1)] = 0.95
    """The share of each class that `interval` holds: 0.95 unless given."""


class ClassDistribution(Schema):
    """A feature in one class: normal where it is measured, or for a category its levels' shares."""

    label: Label
    """The class."""
    mean: float | None = None
    """A number's mean."""
    sd: float | None = None
    """Its standard deviation."""
    probability: float | None = None
    """The chance that it lies in the range."""
    interval: Vector | None = None
    """The two ends of the central interval that holds `coverage`."""
    shares: Vector | None = None
    """For a category: the chance of each of `levels`."""
    other: float | None = None
    """The chance of any further level, if those were pooled."""
    missing: float | None = None
    """The chance of a gap, if there were any in training."""


class Distribution(ModelReply):
    """One feature's distribution in each class."""

    feature: str
    """The feature."""
    levels: list[Label] | None = None
    """A category's levels."""
    items: list[ClassDistribution]
    """One per class."""


class ExplainOptions(ScoringOptions):
    of: Literal["log_odds", "typicality"] | None = None
    """What to explain: the choice of class (`log_odds`), or what is unusual about a row
    (`typicality`). The default is the first, unless the model has only one class."""


class ExplainRequest(ExplainOptions, Rows):
    """Rows to explain."""


class RowExplanation(Schema):
    """Why one class and not the runner-up."""

    model_config = example(
        {
            "label": "oak",
            "against": "maple",
            "log_odds": 2.3,
            "base": 0.1,
            "contributions": [1, 1.2],
        }
    )

    label: Label
    """The predicted class."""
    against: Label
    """The most probable of the others."""
    log_odds: float
    """Of `label` over `against`: `base` plus the contributions."""
    base: float
    """The log-odds midway between the two classes' means."""
    contributions: Vector
    """Each feature's Shapley value in moving from there to the row. Positive favours `label`.
    Ignored features have 0, as have unseen levels, and gaps that were never learned."""


class TypicalityExplanation(Schema):
    """Which features put a row far from its class."""

    label: Label
    """The most probable class."""
    typicality: float
    """As `/posterior` gives it."""
    squared_distance: float
    """From that class's mean."""
    contributions: Vector
    """How far that would fall if each feature had not been measured. They need not add up."""
    broken_rule: str | None
    """A feature that was constant in training, or fixed by others, and here is not. Typicality is
    then 0, whatever the distance."""


class Explanation(RowsReply):
    """Each feature's share of each decision."""

    features: list[str]
    """The order of `contributions`."""
    items: list[RowExplanation] | list[TypicalityExplanation]
    """One per row: the second kind if it is of `typicality`."""
    novel: list[bool] | None = None
    """Under `novelty`: whether each row is unlike those that the model learned from."""
    notes: list[Note] | None = None
    """Names unseen levels, and any two features whose contributions cancel."""


class ProjectRequest(ColumnOptions, Rows):
    """Rows to place in Fisher's discriminant coordinates."""


class Projection(RowsReply):
    """coordinates = (row - centre) scaling."""

    features: list[str]
    """The D variables of `centre` and `scaling`, named as in `/boundary`."""
    coordinates: Matrix
    """Rows x min(K - 1, D)."""
    centre: Vector
    """The mean of the class means, weighted by the priors."""
    scaling: Matrix
    """D x min(K - 1, D). Each column has unit variance within classes."""
    explained_ratio: Vector
    """Each coordinate's share of the variance between classes."""


class SampleRequest(Schema):
    """How many rows to draw, and from where."""

    n: Annotated[int, Field(ge=1, lt=10**18)]
    """The number of rows."""
    label: Label | float | None = None
    """The class to draw from. By default each row's class is drawn by the priors."""
    seed: Seed | None = None
    """The same seed gives the same rows. By default they are new each time."""


class Sample(ModelReply):
    """Rows drawn from the model."""

    model_config = example(
        _LEAVES | {"features": ["width", "height"], "rows": [[8.1, 13.9]], "labels": ["oak"]}
    )

    features: list[str]
    """The columns."""
    rows: list[list[Cell]]
    """n x features. Levels and gaps are drawn too; a pooled level is `(other)`."""
    labels: list[Label]
    """The class that each was drawn from."""
