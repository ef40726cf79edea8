"""What a flexible model chose, and the further statistics that it keeps."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gda_service.schemas.base import FAIL_FAST, Matrix, Positive, Schema, Vector


class Part(Schema):
    """One of the Gaussian models whose evidence a flexible model adds up."""

    name: Literal["gaussian", "ramps", "waves"]
    """`gaussian` is of the columns as given. `ramps` gives each column a curve of its own, and
    `waves` follow interactions."""
    weight: Annotated[float, Field(ge=0, le=1e20)]
    """The factor on its log-likelihoods; for `gaussian`, besides the `calibration`'s scale."""
    shrinkage: Annotated[float, Field(ge=1e-6, le=1)] | None = None
    """How far its covariance is blended with a multiple of the identity. The summary's `options`
    describe the `gaussian` part."""


class Flexible(Schema):
    """The posterior is the softmax of log prior + offset + each part's weighted log-likelihood."""

    n_rows: Positive
    """The rows on which this was chosen. Updates keep the choice."""
    parts: Annotated[list[Part], Field(min_length=1, max_length=3)]
    """`gaussian`, and any others that earned a weight."""
    offsets: Annotated[dict[str, Annotated[float, Field(ge=-1e6, le=1e6)]], FAIL_FAST]
    """By label. A class that is not listed has 0."""

    @model_validator(mode="after")
    def _lists_each_part_once(self) -> Self:
        names = [part.name for part in self.parts]
        if names != sorted({"gaussian", *names}) or not any(part.weight for part in self.parts):
            raise ValueError("should list gaussian, ramps and waves in order, not all of weight 0")
        return self


class PartStatistics(Schema):
    """Of the F features of one part."""

    means: Matrix
    """K x F."""
    class_diagonals: Matrix
    """Each class's sums of squared deviations, K x F."""
    scatter: Matrix
    """Summed over the classes, F x F."""


class Expansion(Schema):
    """A flexible model's further features. Two sources merge only if their `basis` is the same."""

    basis: Annotated[dict[str, Vector], Field(max_length=20)]
    """The numbers that define them. Pass them on unchanged."""
    parts: Annotated[dict[Literal["ramps", "waves"], PartStatistics], Field(min_length=1)]
    """By name."""
