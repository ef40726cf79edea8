"""The base of every schema, and the field types that several share."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
ALIAS_PATTERN = "[A-Za-z][A-Za-z0-9_.-]{0,63}"
REF_PATTERN = f"({NAME_PATTERN})(?:@(?:([0-9]{{1,18}})|({ALIAS_PATTERN})))?"
MAX_LABEL_LENGTH = 256
MAX_NAME_LENGTH = 1024


class Schema(BaseModel):
    """Strict and closed: `"2"` is not a number, and a misspelt field is an error."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class NoOptions(Schema):
    """For a route that takes none, and so refuses any."""


def example(value: dict[str, Any]) -> ConfigDict:
    """A `model_config` that publishes one example of the whole schema."""
    return ConfigDict(json_schema_extra={"examples": [value]})


# Not `type` statements: Pydantic would publish each of those as a schema of its own.
VariantName = Literal["qda", "lda", "gnb", "diagonal_lda", "isotropic", "shared_isotropic"]
AnyVariantName = Literal[VariantName, "flexible"]
Label = str | int | bool
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
VersionNumber = Annotated[int, Field(ge=1, lt=10**18)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
ColumnName = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]

# Without this, a long list of bad items costs one error object each.
FAIL_FAST = Field(fail_fast=True)
ColumnNames = Annotated[list[ColumnName], FAIL_FAST]
GivenLabels = Annotated[list[Label | float], FAIL_FAST]
Vector = Annotated[list[float], FAIL_FAST]
Positives = Annotated[list[Positive], FAIL_FAST]
Matrix = Annotated[list[Vector], FAIL_FAST]
Matrices = Annotated[list[Matrix], FAIL_FAST]
PriorMap = Annotated[dict[str, Positive], FAIL_FAST]
