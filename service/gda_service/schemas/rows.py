"""How rows are sent, and the options that say what their columns are."""

from typing import Annotated, TypeAlias

from pydantic import Field

from gda_service.schemas.base import FAIL_FAST, ColumnName, ColumnNames, Label, Schema

Cell: TypeAlias = float | bool | str | None
Record: TypeAlias = dict[str, object]


class Rows(Schema):
    """Published for every JSON body that has rows. `tables` reads the field itself, for speed."""

    rows: list[list[Cell]] | list[Record] | list[Cell] | Record
    """Lists of numbers, or records keyed by column name. A flat list is one feature at fit; when
    scoring it is many rows for a one-feature model, else one row. A single record is one row.
    Features are finite numbers or booleans; `null` means not measured."""


class LabelledRows(Rows):
    labels: list[Label | None] | None = None
    """One label per row: all strings, all integers or all booleans. Or give `target`."""


class ColumnOptions(Schema):
    features: ColumnNames | None = None
    """With lists, the names of the columns (default at fit: `x1`, `x2`, ...). With records and
    files, the columns to use."""
    ignore: ColumnNames | None = None
    """Columns that are not features."""
    id: ColumnName | None = None
    """A column that identifies each row. It is never a feature, and replies echo it as `ids`."""


class LabelOptions(ColumnOptions):
    target: ColumnName | None = None
    """The column that holds the labels."""
    weights: Annotated[list[Annotated[float, Field(ge=0)]], FAIL_FAST] | ColumnName | None = None
    """Frequency weights, one per row, or their column: 3 is three copies of a row, 0 is none."""
