"""How a table's columns become a model's features.

A number is one feature, and a vector several. A category is an indicator, 0 or 1, for each level.
A column that had gaps gets one more indicator, and its numbers are filled with their mean.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from gda_service.core.types import Bools, Floats, Ints, Label

type Kind = Literal["number", "category", "vector"]
type Marker = str | float

MOST_LEVELS = 100
POOLED, GAP = "(other)", "(missing)"
_WHOLE_NUMBER = re.compile(r"-?[0-9]+\.0+")


def level_key(level: Label) -> str:
    """The form in which levels are compared: in any case, width and spacing, and 1.0 as 1."""
    text = " ".join(unicodedata.normalize("NFKC", str(level)).casefold().split())
    return text.partition(".")[0] if "." in text and _WHOLE_NUMBER.fullmatch(text) else text


@dataclass(frozen=True)
class Column:
    """Its features are its numbers or levels, then any pooled level, then any gap indicator."""

    kind: Kind = "number"
    size: int = 1  # the numbers in one cell: 0 for a category
    levels: tuple[Label, ...] = ()
    is_pooled: bool = False  # whether further levels share one indicator
    has_gaps: bool = False
    fill: tuple[float, ...] = ()  # what stands in for missing numbers

    @property
    def n_features(self) -> int:
        return self.size + len(self.levels) + self.is_pooled + self.has_gaps

    @property
    def outcomes(self) -> list[Label]:
        """What a row's indicators can say. One of them is true of every row."""
        if self.size:
            return ["(measured)", GAP] if self.has_gaps else []
        return [*self.levels, *[POOLED] * self.is_pooled, *[GAP] * self.has_gaps]

    @cached_property
    def codes(self) -> dict[object, float]:
        """Each level's position, by its exact spelling; NaN for a gap."""
        return {None: np.nan} | {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def codes_by_key(self) -> dict[str, int]:
        return {level_key(level): code for code, level in enumerate(self.levels)}


NUMBER, CATEGORY = Column(), Column("category", size=0)


class LeftOut(NamedTuple):
    position: int  # among all the columns, left out or not
    name: str
    reason: str


class Outcomes(NamedTuple):
    """The M outcomes of the G columns that have indicators, one column after another."""

    columns: Ints  # (G,): positions in `Encoding.names`
    starts: Ints  # (G,)
    sizes: Ints  # (G,)
    features: Ints  # (M,): each one's indicator
    is_complement: Bools  # (M,): whether it is true where that is 0

    def of(self, values: Floats) -> Floats:
        """(N, M) from rows (N, all features). From class means, the outcomes' frequencies."""
        flags = values.take(self.features, axis=1)
        return np.subtract(1, flags, out=flags, where=self.is_complement)

    def write(self, values: Floats, span: slice, chosen: Ints) -> None:
        """In place: give rows (N, all features) the `chosen` among one column's outcomes."""
        is_chosen = chosen[:, None] == np.arange(span.stop - span.start)
        values[:, self.features[span]] = is_chosen ^ self.is_complement[span]

    def slices(self) -> Iterator[tuple[int, slice]]:
        """Each column's position, and its outcomes."""
        for column, start, size in np.column_stack(self[:3]).tolist():
            yield column, slice(start, start + size)


class Fills(NamedTuple):
    """The F numeric features whose columns have gaps."""

    features: Ints
    indicators: Ints  # of each one's column
    values: Floats


@dataclass(frozen=True)
class Encoding:
    names: tuple[str, ...]  # the columns that a row must have
    columns: tuple[Column, ...]
    left_out: tuple[LeftOut, ...] = ()
    na_values: tuple[Marker, ...] | None = None

    @classmethod
    def of_numbers(cls, names: tuple[str, ...]) -> Self:
        return cls(names, (NUMBER,) * len(names))

    @property
    def form(self) -> list[tuple[str, Kind, int]]:
        """What rows of one model must agree on."""
        pairs = zip(self.names, self.columns, strict=True)
        return [(name, column.kind, column.size) for name, column in pairs]

    @cached_property
    def is_plain(self) -> bool:
        """Whether each column is one feature, as it stands."""
        return self.columns.count(NUMBER) == len(self.columns)

    @cached_property
    def has_indicators(self) -> bool:
        return not self.is_plain and any(c.has_gaps or not c.size for c in self.columns)

    @cached_property
    def features(self) -> tuple[str, ...]:
        """Such as `age`, `age=(missing)`, `colour=red` and `embedding[0]`; all different."""
        if self.is_plain:
            return self.names
        taken = set(self.names)
        features = []
        for name, column in zip(self.names, self.columns, strict=True):
            features += [name] * (column.kind == "number")
            elements = [f"{name}[{j}]" for j in range(column.size) if column.kind == "vector"]
            outcomes = column.outcomes[bool(column.size) :]
            for feature in (*elements, *(f"{name}={outcome}" for outcome in outcomes)):
                unique = feature
                while unique in taken:
                    unique += "'"
                taken.add(unique)
                features.append(unique)
        return tuple(features)

    @cached_property
    def starts(self) -> Ints:
        """Each column's first feature, and then the number of features."""
        return np.cumsum([0, *(column.n_features for column in self.columns)])

    @cached_property
    def owners(self) -> Ints:
        """Each feature's column."""
        return np.arange(len(self.names)).repeat(np.diff(self.starts))

    @cached_property
    def cell_starts(self) -> Ints:
        """Like `starts` for a `Table`, in which a category is one cell, and a gap takes none."""
        return np.cumsum([0, *(column.size or 1 for column in self.columns)])

    @cached_property
    def cell_names(self) -> tuple[str, ...]:
        pairs = zip(self.names, self.columns, strict=True)
        return tuple(name for name, column in pairs for _ in range(column.size or 1))

    @cached_property
    def numbers(self) -> Ints:
        """The features that are not indicators."""
        sizes = np.array([column.size for column in self.columns])
        within = np.arange(len(self.owners)) - self.starts[self.owners]
        return np.flatnonzero(within < sizes[self.owners])

    @cached_property
    def fills(self) -> Fills:
        has_gaps = np.array([column.has_gaps for column in self.columns])
        features = self.numbers[has_gaps[self.owners[self.numbers]]]
        values = np.array([value for column in self.columns for value in column.fill])
        return Fills(features, self.starts[self.owners[features] + 1] - 1, values)

    @cached_property
    def outcomes(self) -> Outcomes:
        columns = [j for j, column in enumerate(self.columns) if column.outcomes]
        sizes = np.array([len(self.columns[j].outcomes) for j in columns], dtype=np.intp)
        features: list[int] = []
        for j in columns:
            start, end = self.starts[j : j + 2]
            features += [end - 1] * 2 if self.columns[j].size else range(start, end)
        starts, is_complement = sizes.cumsum() - sizes, np.zeros(len(features), dtype=bool)
        is_complement[starts] = [self.columns[j].size > 0 for j in columns]
        positions = np.array(columns, dtype=np.intp), np.array(features, dtype=np.intp)
        return Outcomes(positions[0], starts, sizes, positions[1], is_complement)

    @cached_property
    def outcomes_by_column(self) -> dict[int, slice]:
        return dict(self.outcomes.slices())

    def unfilled(self, values: Floats) -> Floats:
        """Rows (N, all features), with NaN again where a number was filled in."""
        features, indicators, _ = self.fills
        if len(features):
            values = values.copy()
            values[:, features] = np.where(values[:, indicators] == 1, np.nan, values[:, features])
        return values
