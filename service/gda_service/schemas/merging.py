"""The portable statistics document, and the request that combines models."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from gda_service.schemas.base import (
    FAIL_FAST,
    ColumnNames,
    GivenLabels,
    Matrices,
    Matrix,
    Positive,
    Positives,
    Schema,
    example,
)
from gda_service.schemas.calibration import Autocorrelations, Calibration, DistanceRanks, Validation
from gda_service.schemas.columns import ModelColumns, NaValues
from gda_service.schemas.fitting import DecayOption, ModelOptions, RefitOptions
from gda_service.schemas.flexible import Expansion, Flexible
from gda_service.schemas.summary import Selection

MAX_SOURCES = 1000


class StatisticsDocument(Schema):
    """All that a fit needs of its rows. Any server's `merge` accepts it as a source."""

    model_config = example(
        {
            "format_version": 1,
            "features": ["width", "height"],
            "classes": ["oak"],
            "counts": [4],
            "means": [[7.75, 11.5]],
            "kind": "per_class",
            "scatter": [[[14.75, 11.5], [11.5, 75]]],
            "options": {"variant": "qda"},
        }
    )

    format_version: Literal[1]
    """The version of this document's layout."""
    features: ColumnNames
    """The column names. Without `columns` each is one number, and D counts them."""
    columns: ModelColumns | None = None
    """As in the summary. D then counts, column by column: its numbers or levels, one more if it is
    `pooled`, and one more if it has `gaps`. A level or gap is 1 in the rows that have it."""
    na_values: NaValues | None = None
    """Further markers of a gap."""
    classes: GivenLabels
    """The K labels, in the order of the arrays."""
    counts: Positives
    """Rows (or their weights) in each class."""
    n_rows: Positives | None = None
    """With weights: the rows that each class's weights were on. Otherwise they are `counts`."""
    effective_rows: Positive | None = None
    """As in the summary."""
    is_decayed: bool = False
    """Whether `decay` has lowered the weights that the rows were sent with."""
    means: Matrix
    """K x D."""
    kind: Literal["per_class", "pooled", "diagonal"]
    """How much scatter was kept: `per_class` serves every variant, `pooled` all but `qda`, and
    `diagonal` all but `qda` and `lda`."""
    scatter: Matrices | Matrix
    """Sums of products of deviations from the class means: K x D x D (`per_class`), their sum over
    classes, D x D (`pooled`), or their diagonals, K x D (`diagonal`)."""
    class_diagonals: Matrix | None = None
    """With `pooled` scatter: each class's sums of squared deviations, K x D."""
    options: ModelOptions
    """The fit options, which a merge takes from its first source."""
    selection: Selection | None = None
    """How `auto` chose those options, if it did."""
    calibration: Calibration | None = None
    """The correction to the probabilities that goes with those options, if any."""
    validation: Validation | None = None
    """What cross-validation found, if the fit used it."""
    distance_ranks: DistanceRanks | None = None
    """What typicality is read from, where no exact law holds."""
    autocorrelations: Autocorrelations | None = None
    """As in the summary."""
    flexible: Flexible | None = None
    """A `flexible` model's parts."""
    expansion: Expansion | None = None
    """The statistics of those parts."""


Source = Annotated[
    Annotated[str, Tag("ref")] | Annotated[StatisticsDocument, Tag("document")],
    Discriminator(lambda source: "ref" if isinstance(source, str) else "document"),
]


class MergeOptions(DecayOption, RefitOptions):
    drop_classes: GivenLabels | None = None
    """Classes to leave out. An `lda` source cannot give them back and stay `lda`."""
    replace: bool = False
    """Allow an existing destination that is not among the sources."""


class MergeRequest(MergeOptions):
    """Sources to combine. Fit options that are not given come from the first source."""

    sources: Annotated[list[Source], Field(min_length=1, max_length=MAX_SOURCES), FAIL_FAST]
    """Stored models (`name`, `name@3`, `name@alias`) and statistics documents. Features are
    matched by name, and classes by label."""
