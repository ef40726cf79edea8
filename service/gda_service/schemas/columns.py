"""How a model reads each column of a table."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.base import (
    FAIL_FAST,
    MAX_LABEL_LENGTH,
    ColumnName,
    Label,
    Schema,
    Vector,
)

NaValues = Annotated[
    list[int | float | Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]],
    Field(max_length=100),
    FAIL_FAST,
]


class ModelColumn(Schema):
    """One column of the training rows."""

    name: ColumnName
    """Its name."""
    kind: Literal["number", "category", "vector", "left_out"]
    """What it holds. A row to be scored need not have one that was left out."""
    levels: Annotated[list[Label], FAIL_FAST] | None = None
    """A category's values, sorted: the commonest 100 at most."""
    gaps: Annotated[int | float, Field(ge=0)] = 0
    """Training rows (or their weights) that lacked it. If any did, a gap is scored as learned."""
    reason: Annotated[str, Field(max_length=200)] | None = None
    """Why it was left out."""
    pooled: bool = False
    """Whether a category had more values than `levels`. All the others then count as one."""
    size: Annotated[int, Field(ge=1, le=10**7)] | None = None
    """A vector's length."""
    fill: Vector | None = None
    """With gaps: what stands in for the number, or a vector's numbers. It is their mean."""


ModelColumns = Annotated[list[ModelColumn], FAIL_FAST]
