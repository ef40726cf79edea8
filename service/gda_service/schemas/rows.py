"""How rows are sent, and the options that say what their columns are."""

from typing import Annotated, Literal

from pydantic import Field

from gda_service.schemas.base import FAIL_FAST, ColumnName, ColumnNames, Label, Schema
from gda_service.schemas.columns import NaValues

Cell = int | float | bool | str | list[float | None] | None
Record = dict[str, object]
AnyRows = list[list[Cell]] | list[Record] | list[Cell] | Record


class Rows(Schema):
    """Published for every JSON body that has rows. `tables` reads the field itself, for speed."""

    rows: AnyRows
    """Lists, or records keyed by column name. A flat list is one feature at fit; when
    scoring it is many rows for a one-feature model, else one row. A single record is one row.
    A column holds finite numbers or booleans, text, or equally long lists of numbers; `null` means
    not measured."""


class LabelledRows(Rows):
    labels: list[Label | None] | None = None
    """One label per row: all strings, all integers or all booleans. Or give `target`, or
    `label`."""


class FileOptions(Schema):
    charset: str | None = None
    """A text file's encoding, if it is not UTF-8 and Content-Type cannot say so."""
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "whitespace"] | None = None
    """What separates a CSV file's cells. By default it is found from the first rows."""
    decimal: Literal[".", ","] | None = None
    """A CSV file's decimal mark. By default it is found from the numbers."""
    header_row: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """The line of a CSV file, or row of a sheet, that has the column names, counting from 1; or 0
    if none does. By default any titles above the table are skipped."""
    sheet: ColumnName | None = None
    """The sheet to read, if a workbook has several."""


class ColumnOptions(FileOptions):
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
    label: Label | None = None
    """One label for every row, such as `normal`, in place of `target` or `labels`."""
    weights: Annotated[list[Annotated[float, Field(ge=0)]], FAIL_FAST] | ColumnName | None = None
    """Frequency weights, one per row, or their column: 3 is three copies of a row, 0 is none."""


class UnlabelledOption(Schema):
    unlabelled: Literal["error", "drop"] = "error"
    """What to do with a row that has no label or weight: refuse the request (the default), or
    `drop` the row and say so. `"missing": "drop"` drops it too."""


class ColumnsOptions(FileOptions):
    na_values: NaValues | None = None
    """Further markers of a gap, as for a fit."""


class ColumnsRequest(ColumnsOptions, Rows):
    """Rows whose columns to describe."""


class StrayCell(Schema):
    """Text among numbers."""

    place: str
    """Its line or row."""
    value: str
    """What it holds."""


class Column(Schema):
    """What one column holds."""

    name: str
    """As `features`, `target` and the other options take it."""
    kind: Literal["number", "category", "vector"]
    """How a fit would read it."""
    reason: str | None
    """Why a fit would leave it out unless `features` lists it. Null if it would not."""
    numeric: bool
    """Whether every cell is a number or a gap. If not, a `number` is refused for its stray text."""
    stray: StrayCell | None = None
    """The first such cell."""
    is_index: bool
    """Whether it is a data frame's index, or numbers the rows."""
    n_missing: int
    """Its gaps."""
    n_distinct: int
    """Its different values, counted up to 1,000."""
    examples: list[str]
    """The first few of those."""


class Columns(Schema):
    """A table's columns, as a fit would read them."""

    n_rows: int
    """Its rows."""
    columns: list[Column]
    """In order."""
