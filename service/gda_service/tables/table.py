"""A batch of rows in the one form that the service reads, and where batches come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gda_service.core.types import Bools, Floats, Label
from gda_service.errors import MAX_CAUSES, Cause, InvalidError, counted, listing, quote
from gda_service.tables.labels import Labels
from gda_service.tables.names import is_index_name


class Place(NamedTuple):
    """Where a row is in what the caller sent."""

    loc: tuple[str, int]
    text: str


class Fault(NamedTuple):
    """A column's first cell that is not a finite number."""

    place: Place
    column: str
    value: object


def no_rows() -> InvalidError:
    return InvalidError("no_rows", "The file has no rows. Send a header and at least one row.")


def json_place(row: int) -> Place:
    return Place(("rows", row), f"rows[{row}]")


def numbered_from(start: int) -> Callable[[int], Place]:
    """For a batch of a format that has no lines."""
    return (lambda row: json_place(start + row)) if start else json_place


@dataclass(slots=True)
class Table:
    features: tuple[str, ...]
    values: Floats  # (N, D): finite, or NaN where not measured
    has_gaps: bool
    place: Callable[[int], Place] = json_place
    labels: Labels | None = None
    weights: Floats | None = None
    role_names: tuple[str, str] = ("label", "weight")  # of those two, for messages
    ids: list[object] | None = None
    groups: list[object] | None = None
    texts: Sequence[list[object]] = ()  # the columns in `Layout.texts`
    faults: Sequence[Fault] = ()  # cells that are not numbers, which `Dataset` refuses

    def __len__(self) -> int:
        return len(self.values)

    def refuse_gaps(self, missing: str) -> None:
        """By default a gap is an error, so that a dead sensor never reads as a healthy one."""
        if self.has_gaps and missing == "error":
            remedy = (
                'Fill them in, or set "missing" to "marginalize" to use the other features alone.'
            )
            raise self.gap_error(np.isnan(self.values), self.features, remedy)

    def fault_error(self, missing: str, labelled: bool) -> InvalidError:
        """Name every cause at once: each faulty column, and any gaps that would be refused next."""
        causes = [
            Cause((*place.loc, column), f"{place.text}, column {quote(column)}, has {quote(value)}")
            for place, column, value in self.faults[:MAX_CAUSES]
        ]
        faulty = [fault.column for fault in self.faults]
        detail = (
            f"Not all numbers: {listing(faulty, 50)} ({'; '.join(c.message for c in causes[:3])}). "
            "Send features as finite numbers with no units or thousands separators, and gaps as "
            'null or empty cells. Name any other column in "ignore", "target" or "id".'
        )
        gaps = np.isnan(self.values) & ~np.isin(self.features, faulty)
        if missing == "error" and gaps.any():
            remedy = f'Fill them in, or set "missing" to "{"drop" if labelled else "marginalize"}".'
            also = self.gap_error(gaps, self.features, remedy)
            detail, causes = f"{detail} {also.detail}", [*causes, *also.causes]
        return InvalidError("not_a_number", detail, causes)

    def gap_error(self, gaps: Bools, columns: Sequence[str], remedy: str) -> InvalidError:
        """Name the first few of the `gaps`, (N, len(columns))."""
        rows = np.flatnonzero(gaps.any(axis=1))
        cells = [
            (self.place(row), columns[column])
            for row in rows[:MAX_CAUSES].tolist()
            for column in np.flatnonzero(gaps[row])[:MAX_CAUSES].tolist()
        ]
        places = ", ".join(self.place(row).text for row in rows[:5].tolist())
        return InvalidError(
            "missing_value",
            f"Values are missing in {counted(len(rows), 'row')} ({places}"
            f"{', ...' * (len(rows) > 5)}), in the column "
            f"{listing(columns[j] for j in np.flatnonzero(gaps.any(axis=0)).tolist())}. {remedy}",
            [Cause((*place.loc, name), f"{quote(name)} is missing") for place, name in cells],
        )


@dataclass(slots=True)
class Layout:
    """Which of a source's columns are what."""

    features: tuple[str, ...]
    positions: Sequence[int]  # of each feature
    target: int | None = None
    weights: int | None = None
    id: int | None = None
    groups: int | None = None
    classes: Sequence[Label] = ()  # those known already, which give text labels their type
    listed: Sequence[str] = ()  # the labels in the `classes` option
    texts: Sequence[int] = ()  # further columns to read as they stand
    takes_all: bool = False  # whether any further column would have been a feature too
    labels_are_text: bool = False  # found out on an earlier reading

    @property
    def numeric_positions(self) -> Sequence[int]:
        return self.positions if self.weights is None else [*self.positions, self.weights]


class Source(ABC):
    """Rows in some format, with their columns known and their cells not yet read."""

    width: int
    n_rows: int | None = None  # None unless the format says before they are read
    working_bytes = 0  # the most that it decompresses at once, if that is known
    columns: Sequence[str] | None = None  # None when the format has no names
    hint: str = ""  # to add when a column is not found

    def index_columns(self) -> Sequence[int]:
        """The row names that a data frame wrote beside its columns."""
        return [j for j, name in enumerate(self.columns or ()) if is_index_name(name)]

    @abstractmethod
    def tables(self, layout: Layout) -> Iterator[Table]:
        """Read the rows, once, in batches of bounded size."""
