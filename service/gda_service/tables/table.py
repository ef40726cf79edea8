"""A batch of rows in the one form that the service reads, and where batches come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.types import Bools, Floats, Ints, Label
from gda_service.errors import MAX_CAUSES, Cause, InvalidError, counted, listing, quote
from gda_service.tables.labels import Labels, coded

CELLS_AT_ONCE = 2_000_000
_UNKNOWN = Encoding((), ())
_NO_LEVELS: Mapping[int, Sequence[Label]] = MappingProxyType({})


class Place(NamedTuple):
    """Where a row is in what the caller sent."""

    loc: tuple[str, int]
    text: str


class Fault(NamedTuple):
    """A column's first cell that is not what the column holds."""

    place: Place
    column: str
    value: object
    wanted: str = ""  # what belongs there, unless that is a finite number


class Cells(NamedTuple):
    """A column's values as the source has them."""

    values: Sequence[Any]
    codes: Ints | None = None  # each row's position in `values`; None if they are one to a row

    def coded(self) -> tuple[Sequence[Any], Ints]:
        """Raises TypeError for lists and records."""
        return coded(self.values) if self.codes is None else (self.values, self.codes)

    def by_row(self) -> Sequence[Any]:
        return (
            self.values
            if self.codes is None
            else list(map(self.values.__getitem__, self.codes.tolist()))
        )


def no_rows() -> InvalidError:
    return InvalidError("no_rows", "The file has no rows. Send a header and at least one row.")


def json_place(row: int) -> Place:
    return Place(("rows", row), f"rows[{row}]")


def numbered_from(start: int) -> Callable[[int], Place]:
    """For a batch of a format that has no lines."""
    return (lambda row: json_place(start + row)) if start else json_place


@dataclass(slots=True)
class Table:
    """A source gives the numbers as `values`. `Dataset` then adds the other columns' cells."""

    features: tuple[str, ...]  # the column that each of C cells belongs to
    values: Floats  # (N, C): finite, or NaN where not measured
    has_gaps: bool
    place: Callable[[int], Place] = json_place
    labels: Labels | None = None
    weights: Floats | None = None
    role_names: tuple[str, str] = ("label", "weight")  # of those two, for messages
    ids: list[object] | None = None
    groups: list[object] | None = None
    texts: Sequence[Cells | Floats] = ()  # the columns in `Layout.texts`; an array is a vector's
    faults: Sequence[Fault] = ()  # which `Dataset` refuses
    encoding: Encoding = _UNKNOWN  # what it was read for
    # A category's cells are positions among its column's levels, followed by these.
    new_levels: Mapping[int, Sequence[Label]] = _NO_LEVELS

    def __len__(self) -> int:
        return len(self.values)

    @property
    def may_lack_values(self) -> bool:
        """Whether it has a gap, or a level that its encoding lacks."""
        return self.has_gaps or bool(self.new_levels)

    def rows(self, at: Ints | slice) -> Table:
        place, numbers = self.place, np.arange(len(self))[at]
        values = self.values[at]
        return replace(
            self,
            values=values,
            has_gaps=self.has_gaps and bool(np.isnan(values).any()),
            place=lambda row: place(int(numbers[row])),
            labels=self.labels and self.labels[numbers],
            weights=None if self.weights is None else self.weights[at],
            ids=self.ids and [self.ids[row] for row in numbers.tolist()],
            groups=self.groups and [self.groups[row] for row in numbers.tolist()],
        )

    def pieces(self, n_features: int) -> Iterator[Table]:
        """Short enough to be encoded as that many features."""
        step = max(CELLS_AT_ONCE // n_features, 1)
        if len(self) <= step or n_features == len(self.features):
            yield self
        else:
            yield from (self.rows(slice(at, at + step)) for at in range(0, len(self), step))

    def unlearned_gaps(self) -> Bools:
        """(N, C): the gaps in columns that had none in training."""
        gaps = np.isnan(self.values)
        if self.encoding.has_indicators:
            is_new = [not column.has_gaps for column in self.encoding.columns]
            gaps &= np.repeat(is_new, np.diff(self.encoding.cell_starts))
        return gaps

    def refuse_gaps(self, missing: str) -> None:
        """By default a gap is an error, so that a dead sensor never reads as a healthy one."""
        if self.has_gaps and missing == "error" and (gaps := self.unlearned_gaps()).any():
            remedy = (
                'Fill them in, or set "missing" to "marginalize" to use the other features alone.'
            )
            raise self.gap_error(gaps, self.features, remedy)

    def fault_error(self, missing: str | None, is_new: bool) -> InvalidError:
        """Name every cause at once: each faulty column, and any gaps that would be refused next.

        `is_new` says that the rows are for a new model.
        """
        faults = [fault for fault in self.faults if not fault.wanted] or self.faults[:1]
        causes = [
            Cause((*place.loc, column), f"{place.text}, column {quote(column)}, has {quote(value)}")
            for place, column, value, _ in faults[:MAX_CAUSES]
        ]
        if wanted := faults[0].wanted:
            detail = (
                f'{causes[0].message}, where {wanted} belongs. Correct it, or "ignore" the column.'
            )
            return InvalidError("invalid_cell", detail, causes)
        faulty = [fault.column for fault in faults]
        detail = (
            f"Not all numbers: {listing(faulty, 50)} ({'; '.join(c.message for c in causes[:3])}). "
            "Send numbers as finite numbers, with no quotes, units or thousands separators, and "
            "gaps as null or empty cells."
        )
        if is_new:
            detail += (
                ' If a word marks a gap, list it in "na_values". If the values are codes, list the '
                'column in "categorical". Name any other column in "ignore", "target" or "id".'
            )
        gaps = self.unlearned_gaps() & ~np.isin(self.features, faulty)
        if missing == "error" and gaps.any():
            also = self.gap_error(gaps, self.features, 'Fill them in, or change "missing".')
            detail, causes = f"{detail} {also.detail}", [*causes, *also.causes]
        return InvalidError("not_a_number", detail, causes)

    def gap_error(self, gaps: Bools, columns: Sequence[str], remedy: str) -> InvalidError:
        """Name the first few of the `gaps`, (N, len(columns))."""
        rows = np.flatnonzero(gaps.any(axis=1))
        cells = [
            (self.place(row), name)
            for row in rows[:MAX_CAUSES].tolist()
            for name in _named(gaps[row], columns)[:MAX_CAUSES]
        ]
        places = ", ".join(self.place(row).text for row in rows[:5].tolist())
        return InvalidError(
            "missing_value",
            f"Values are missing in {counted(len(rows), 'row')} ({places}"
            f"{', ...' * (len(rows) > 5)}), in the column "
            f"{listing(_named(gaps.any(axis=0), columns))}. {remedy}",
            [Cause((*place.loc, name), f"{quote(name)} is missing") for place, name in cells],
        )


def _named(chosen: Bools, columns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(columns[j] for j in np.flatnonzero(chosen).tolist()))


@dataclass(slots=True)
class Layout:
    """Which of a source's columns are what."""

    features: tuple[str, ...]  # those to read as numbers
    positions: Sequence[int]  # of each of those
    target: int | None = None
    weights: int | None = None
    id: int | None = None
    groups: int | None = None
    classes: Sequence[Label] = ()  # those known already, which give text labels their type
    listed: Sequence[str] = ()  # the labels in the `classes` option
    texts: Sequence[int] = ()  # further columns to read as they stand
    gap_texts: frozenset[str] = frozenset()  # from `na_values`
    takes_all: bool = False  # whether any further column would have been a feature too
    keeps_empty_rows: bool = False  # whether a line of empty cells is a row of gaps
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

    cells_are_text = False  # whether numbers and gaps are spelt as text too
    has_own_names = True  # false if its names were made up for plain lists

    def index_columns(self) -> Sequence[int]:
        """Those that the format itself marks as a data frame's index."""
        return ()

    def declared_categories(self) -> Sequence[int]:
        return ()

    def declared_dates(self) -> Sequence[int]:
        return ()

    def maybe_not_numbers(self, positions: Sequence[int]) -> Sequence[int]:
        """Those of `positions` that their types or first rows do not show to be numbers."""
        return ()

    @abstractmethod
    def tables(self, layout: Layout) -> Iterator[Table]:
        """Read the rows, in batches of bounded size."""
