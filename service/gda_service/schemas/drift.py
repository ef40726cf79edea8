"""The request and reply of the route that compares new rows with the training rows."""

from typing import Literal

from gda_service.schemas.base import Label, Schema, Vector, example
from gda_service.schemas.rows import ColumnOptions, Rows
from gda_service.schemas.scoring import ModelReply, Note, NoveltyOption


class DriftOptions(ColumnOptions, NoveltyOption):
    pass


class DriftRequest(DriftOptions, Rows):
    """A batch of rows. They need no labels, and may have gaps and new levels anywhere."""


class FeatureDrift(Schema):
    """The clearest change in one column."""

    feature: str
    """The column."""
    shift: float | None
    """For a number, the change in its mean, in training deviations; null if it was constant and has
    moved, or is never measured. For a category, `observed` less `expected`."""
    p_value: float
    """The chance of so large a change in any column, if nothing has changed. Under 0.05, this
    column has drifted."""
    measure: Literal["mean", "deviation", "level", "other_levels", "gaps"]
    """What `expected` and `observed` are: a number's mean or standard deviation, or the share of
    rows that have `level`, any level that the model does not list, or a gap."""
    level: Label | None
    """That level."""
    element: int | None
    """In a vector, the position of that number."""
    expected: float
    """In the training rows."""
    observed: float
    """In these."""


class Drift(ModelReply):
    """Whether a batch differs from the training rows, and where."""

    model_config = example(
        {
            "model": "leaves",
            "version": 1,
            "n_rows": 1,
            "drifted": False,
            "p_value": 1.0,
            "novel_share": 0.0,
            "classes": ["oak", "maple"],
            "class_shares": [0.77, 0.23],
            "features": [
                {"feature": "height", "shift": 1.29, "p_value": 1.0, "measure": "mean"}
                | {"level": None, "element": None, "expected": 11.43, "observed": 16.0}
            ],
            "notes": [],
        }
    )

    n_rows: int
    """The rows in the batch."""
    drifted: bool
    """Whether `p_value` is under 0.05."""
    p_value: float
    """The chance of so large a difference, if the rows are from the same source."""
    novel_share: float
    """The share of rows whose typicality is below `novelty`, which is 0.01 unless given or
    stored."""
    classes: list[Label]
    """The order of `class_shares`."""
    class_shares: Vector
    """The mixture of classes that best explains the rows. It assumes that each class is as it
    was."""
    features: list[FeatureDrift]
    """Every column, worst first."""
    notes: list[Note]
    """Names unseen levels, and says if the drift is in no one column."""
