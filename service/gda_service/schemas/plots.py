"""Options and replies of the routes that draw."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.analysis import Boundary
from gda_service.schemas.base import ColumnNames, Matrices, Matrix, Schema, VariantName, Vector
from gda_service.schemas.rows import Cell, LabelledRows, LabelOptions
from gda_service.schemas.scoring import ModelReply


class _Appearance(Schema):
    format: Literal["png", "svg", "json"] = "png"
    """`png` unless given, or unless `Accept` names another type alone. `json` holds the SVG, and
    what a page needs to make it clickable."""
    layout: Literal["wide", "narrow"] = "wide"
    """`wide` unless given. `narrow` suits a phone: it is smaller, with the legend underneath."""


class Axes(Schema):
    features: Annotated[ColumnNames, Field(min_length=1, max_length=2)] | None = None
    """One or two features to draw, with the rest marginalised. The default is all of them or,
    with more than two, Fisher's coordinates. A category, named alone, is drawn as bars."""


class PlotOptions(Axes, _Appearance):
    pass


class PlotRowOptions(Axes):
    at: Annotated[
        list[Annotated[float, Field(ge=-1e100, le=1e100)]], Field(min_length=1, max_length=2)
    ]
    """The point: its coordinate on each axis."""


class PlotRow(ModelReply):
    """A row that lands on a point of a plot, and is classified as that point is shaded."""

    row: dict[str, Cell]
    """By column. Score it under `missing: "marginalize"`, since some may be null."""


class PlotRowsOptions(_Appearance, LabelOptions):
    features: ColumnNames | None = None
    """One or two features to draw; lists then hold either just those or all of the model's. More
    than two only name the columns, as on other routes."""


class PlotRequest(PlotRowsOptions, LabelledRows):
    """Rows to draw over the model. Labels are optional, and colour them."""


class PlotAxis(Schema):
    """How a row and its position along one axis, from 0 to 1, follow from each other."""

    name: str
    """The feature or discriminant."""
    low: float
    """Its coordinate at position 0."""
    high: float
    """Its coordinate at position 1."""
    weights: Vector
    """position = 1/2 + (row - centre) . weights"""
    step: Vector
    """centre + the sum over the axes of (position - 1/2) step is the most central row there."""


class Plot(ModelReply):
    """A picture, with the map between its points and rows."""

    svg: str
    """The picture."""
    description: str
    """Its title and caption, for someone who cannot see it."""
    colours: list[str]
    """The colour of each class."""
    box: Vector
    """The left, top, right and bottom of the axes, as shares of the picture's width and height."""
    features: list[str]
    """The features that decide a position; the order of `centre`, `weights` and `step`.
    All are empty if a category, a gap or a vector has a part in it."""
    centre: Vector
    """The row in the middle of the box."""
    axes: list[PlotAxis]
    """Rightwards and, with two, upwards."""


_TWO, _ONE_OR_TWO = Field(min_length=2, max_length=2), Field(min_length=1, max_length=2)
_Mean = Annotated[list[Annotated[float, Field(ge=-1e6, le=1e6)]], _ONE_OR_TWO]
_Size = Annotated[float, Field(ge=1e-6, le=1e6)]


class SketchRequest(Schema):
    """Two classes in one or two dimensions."""

    variant: VariantName = "qda"
    """The constraint to put on their covariances: `qda`, which is none, unless given."""
    prior: Annotated[float, Field(ge=1e-9, le=1 - 1e-9)] = 0.5
    """The prior of the second class: 0.5 unless given."""
    means: Annotated[list[_Mean], _TWO]
    """2 x D."""
    deviations: Annotated[list[Annotated[list[_Size], _ONE_OR_TWO]], _TWO]
    """Standard deviations, 2 x D."""
    correlations: Annotated[list[Annotated[float, Field(ge=-0.999, le=0.999)]], _TWO] | None = None
    """With two dimensions, one for each class: 0 unless given."""
    reach: _Size = 6.0
    """Each axis is drawn from minus this to plus this: 6 unless given."""


class SketchedClass(Schema):
    """What to draw for one class. Points are [x, y]."""

    covariance: Matrix
    """D x D, under the variant's constraint."""
    region: Matrices
    """Closed rings around where it wins, to fill by the even-odd rule. They close out of reach, so
    what shows of them is the boundary. With one dimension they are bands, from y = 0 to 1."""
    ellipses: Matrices | None
    """With two dimensions: the outlines that hold 50% and 95% of it."""
    density: Matrix | None
    """With one: the curve of its density times its prior."""
    posterior: Matrix | None
    """With one: the curve of its probability."""


class Sketch(Schema):
    """The boundary between two classes, and the shapes that show it."""

    boundary: Boundary
    """Its name and equation."""
    n_parameters: int
    """Free numbers in the priors, means and covariances."""
    items: list[SketchedClass]
    """The two classes."""
