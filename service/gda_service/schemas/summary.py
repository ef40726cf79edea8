"""What describes a stored version, and the options that list, point at and delete versions."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.base import (
    FAIL_FAST,
    NAME_PATTERN,
    AnyVariantName,
    Label,
    Positive,
    Schema,
    VariantName,
    VersionNumber,
    example,
)
from gda_service.schemas.calibration import Autocorrelations, Calibration, DistanceRanks, Validation
from gda_service.schemas.columns import ModelColumns, NaValues
from gda_service.schemas.fitting import ModelOptions
from gda_service.schemas.flexible import Flexible
from gda_service.schemas.scoring import Note

# These lists may come in a file or a document, and later versions inherit them.
_FEW = Field(max_length=100)


class Contender(Schema):
    """One choice that `auto` tried, with its leave-one-out results at its best temperature."""

    variant: VariantName
    """The covariance structure."""
    pooling: float
    """Its pooling."""
    shrinkage: float
    """Its shrinkage."""
    brier: float
    """The mean squared error of the probabilities, summed over classes."""
    accuracy: float
    """The share of rows classified rightly. The winner's is optimistic; see `validation`."""
    log_loss: float
    """The mean of -log P(true class). Candidates are ranked by it, though with no P taken to be
    under 1e-4."""


class Selection(Schema):
    """How `auto` chose. Updates keep the choice."""

    n_rows: int
    """The rows that were each left out and scored. Large data sets are sampled."""
    chosen: Contender
    """The best candidate, or plain `qda` if none beat it by more than noise."""
    runners_up: Annotated[list[Contender], _FEW]
    """The best of each other variant, best first."""
    fixed: Annotated[list[Literal["pooling", "shrinkage"]], _FEW] = Field(default_factory=list)
    """The options that were given, and so were not chosen."""


class Forgetting(Schema):
    """What has been forgotten, which a later removal must allow for."""

    decay: Annotated[float, Field(gt=0, le=1)] | None = None
    """That of the write which made this version."""
    removed_versions: Annotated[list[VersionNumber], Field(max_length=1000)] | None = None
    """The versions whose rows that write took out."""
    dropped_classes: bool = False
    """Whether that write had `drop_classes`."""
    is_decayed: bool = False
    """Whether that write or any before it had `decay`."""


class Description(Schema):
    """The part of a summary that is fixed when the version is made."""

    variant: AnyVariantName
    """The covariance structure, or `flexible`."""
    features: Annotated[list[str], FAIL_FAST]
    """The columns that a row must have, in order."""
    columns: ModelColumns
    """How each column of the training rows is read, or why it was left out."""
    na_values: NaValues | None = None
    """Further markers of a gap, which apply to all rows that the model is sent."""
    ignored_features: Annotated[list[str], FAIL_FAST]
    """Those of `features` that have no effect, because they were constant or redundant."""
    classes: Annotated[list[Label], FAIL_FAST]
    """The labels, in the order of every per-class list."""
    counts: Annotated[list[int | float], FAIL_FAST] | None
    """Rows (or their weights) in each class. Null for a model given by its parameters."""
    effective_rows: Positive | None = None
    """With fractional weights or `decay`: as many rows of equal weight would be as informative."""
    priors: Annotated[list[float], FAIL_FAST]
    """The prior probability of each class."""
    n_parameters: int
    """Free numbers in the priors, means, covariances and frequencies."""
    log_likelihood: float | None
    """The sum of log p(row, label) over the training rows. Null without `counts`."""
    options: ModelOptions | None
    """How it was fitted. Null for a model given by its parameters."""
    selection: Selection | None
    """How `auto` chose the variant, if it did."""
    calibration: Calibration | None = None
    """How the probabilities are corrected. Null if they are the Gaussians' own."""
    validation: Validation | None = None
    """How good the model is, if the fit cross-validated."""
    distance_ranks: DistanceRanks | None = None
    """What typicality is read from, where no exact law holds."""
    autocorrelations: Autocorrelations | None = None
    """Of each feature in which neighbouring training rows were alike, for `/drift` to allow for."""
    flexible: Flexible | None = None
    """A `flexible` model's parts. `options`, `selection`, `calibration` and `log_likelihood` are
    then those of its plain Gaussian part."""
    forgetting: Forgetting | None = None
    """Null unless there has been `decay`, or this version took out others, or classes."""
    dropped_rows: int
    """Rows that the write which made this version dropped, under `missing: "drop"`."""
    notes: Annotated[list[Note], _FEW]
    """What was repaired or looks doubtful."""

    @property
    def gaussian_variant(self) -> str:
        return self.options.variant if self.options else self.variant


class Identity(Schema):
    name: str
    """The model's name."""
    version: int
    """Counts from 1. A number is never reused, even after a delete."""
    parent: int | None
    """The version that an update or merge went on from."""
    aliases: list[str]
    """The aliases that point at this version."""
    created_at: Annotated[str, Field(json_schema_extra={"format": "date-time"})]
    """When it was stored, in UTC."""
    stored_bytes: int
    """The room that this version takes in the database."""
    retain_versions: int | None = None
    """How many versions without an alias are kept by a write that goes on from this one. Null for
    all of them."""


class Summary(Description, Identity):
    """One immutable version of a model."""

    model_config = example(
        {
            "name": "leaves",
            "version": 1,
            "parent": None,
            "aliases": [],
            "created_at": "2027-01-02T09:30:00.000Z",
            "stored_bytes": 1248,
            "variant": "qda",
            "features": ["width", "height"],
            "columns": [{"name": "width", "kind": "number"}, {"name": "height", "kind": "number"}],
            "ignored_features": [],
            "classes": ["oak", "maple"],
            "counts": [4, 3],
            "priors": [0.57142857, 0.42857143],
            "n_parameters": 11,
            "log_likelihood": -35.83655805,
            "options": {"variant": "qda", "classes": ["oak", "maple"]},
            "selection": None,
            "dropped_rows": 0,
            "notes": [],
        }
    )


class Page(Schema):
    next: str | None
    """Send it as `after` for the next page. Null on the last one."""


class SummaryPage(Page):
    """One page of summaries."""

    items: list[Summary]
    """Models by name, or one model's versions, oldest first."""


class PageOptions(Schema):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    """The most items on a page: 100 unless given. Very large items make a page shorter."""


class ModelPageOptions(PageOptions):
    after: Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")] | None = None
    """The `next` of the previous page."""


class NumberedPageOptions(PageOptions):
    after: Annotated[int, Field(ge=0, lt=10**18)] = 0
    """The `next` of the previous page."""


class DeleteOptions(Schema):
    force: bool = False
    """Delete even if aliases point there, and remove those aliases."""


class AliasRequest(Schema):
    """Where an alias should point."""

    version: VersionNumber
    """An existing version's number."""
