"""Counts, means and scatter: all that a Gaussian fit needs of its rows, and exactly mergeable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from gda_service.core.basis import Basis, PartName
from gda_service.core.encoding import Encoding
from gda_service.core.grouping import runs
from gda_service.core.linalg import diagonals
from gda_service.core.types import Floats, Ints, Label
from gda_service.errors import InvalidError, listing

# A product over fewer rows spends its time writing the D x D result.
_ROWS_PER_POOLED_PRODUCT = 2048
# Leaves room to sum, blend and invert variances without leaving the range of a double.
_LARGEST_SQUARE = 1e290
_SMALLEST_MAGNITUDE = 1e-140


class ScatterLevel(IntEnum):
    """How much of the scatter is kept. Each level can serve the ones below it."""

    VARIANCES = 0
    POOLED = 1
    PER_CLASS = 2

    def matrices(self, n_classes: int) -> int:
        """The number of D x D matrices kept."""
        return n_classes if self is ScatterLevel.PER_CLASS else int(self)


@dataclass(frozen=True, eq=False)
class Statistics:
    """Raw sums over labelled rows; regularisation never enters them."""

    encoding: Encoding
    classes: tuple[Label, ...]
    level: ScatterLevel
    counts: Floats  # (K,): sums of weights, all positive
    n_rows: Floats  # (K,): the rows that those weights were on
    means: Floats  # (K, D)
    squares: Floats  # (K, D): sums of squared deviations from the class mean
    scatter: Floats  # (level.matrices(K), D, D): sums of their outer products
    # A flexible model also has those of the same rows' features in each part of a basis.
    basis: Basis | None = None
    parts: Mapping[PartName, Statistics] = field(default_factory=dict)
    is_decayed: bool = False  # whether some rows now weigh less than they were sent with
    # The sum of the squared weights, if it is not `total`. A whole weight is that many rows of 1.
    squared_weights: float | None = None

    @classmethod
    def of_rows(
        cls,
        encoding: Encoding,
        classes: Sequence[Label],
        level: ScatterLevel,
        values: Floats,
        codes: Ints,
        weights: Floats | None = None,
    ) -> Self:
        """Summarise rows (N, D). `codes` index `classes`, and `weights` are all positive."""
        sizes = np.bincount(codes)
        present, n_features = sizes.nonzero()[0], values.shape[1]
        counts = np.empty(len(present))
        means, squares = np.empty((2, len(present), n_features))
        scatter = np.zeros((level.matrices(len(present)), n_features, n_features))
        waiting: list[Floats] = []
        n_waiting = 0
        with np.errstate(over="ignore", invalid="ignore"):
            for at, run in runs(values, codes, weights, sizes):
                counts[at], means[at] = run.centre()
                if level is ScatterLevel.PER_CLASS:
                    for rows, product in zip(run.by_class(), scatter[at], strict=True):
                        np.matmul(rows.T, rows, out=product)
                    squares[at] = diagonals(scatter[at])
                    continue
                squares[at] = run.squares()
                if level is ScatterLevel.POOLED:
                    waiting.append(run.rows)
                    n_waiting += len(run.rows)
                    if n_waiting >= _ROWS_PER_POOLED_PRODUCT or at.stop == len(present):
                        stacked = run.rows if len(waiting) == 1 else np.concatenate(waiting)
                        scatter[0] += stacked.T @ stacked
                        waiting, n_waiting = [], 0
        labels = tuple(classes[code] for code in present.tolist())
        n_rows = sizes[present].astype(np.float64)
        arrays, squared = (counts, n_rows, means, squares, scatter), None
        if weights is not None and (is_fraction := weights != np.rint(weights)).any():
            squared = float(weights @ np.where(is_fraction, weights, 1))
        return cls(encoding, labels, level, *arrays, squared_weights=squared)

    @property
    def features(self) -> tuple[str, ...]:
        return self.encoding.features

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.counts.sum())

    @cached_property
    def sizes(self) -> Floats:
        """Each class's sample size, (K,), from which degrees of freedom follow.

        A weight counts copies of a row, unless a class's weights average under 1. Those can only
        be relative, as when they have been scaled to add up to 1, so each row then counts once.
        """
        return np.maximum(self.counts, self.n_rows)

    @property
    def size(self) -> float:
        """N, the sample size of all the classes."""
        return float(self.sizes.sum())

    @property
    def effective_size(self) -> float:
        """As many rows of equal weight would give a mean as precisely (Kish 1965)."""
        return self.total * (self.total / (self.squared_weights or self.total))

    @property
    def unit_weights(self) -> Floats:
        """The weight that counts as one row in each class, (K,); at most 1."""
        return self.counts / self.sizes

    @property
    def nbytes(self) -> int:
        own = self.counts.nbytes + self.means.nbytes + self.squares.nbytes + self.scatter.nbytes
        return own + sum(part.nbytes for part in self.parts.values())

    def mean_offsets(self) -> Floats:
        """Class means less the overall mean; exactly zero where all class means are equal."""
        shifted: Floats = self.means - self.means[0]
        return np.asarray(shifted - (self.counts / self.total) @ shifted)

    @cached_property
    def total_squares(self) -> Floats:
        """Sums of squared deviations from the overall mean, (D,)."""
        squares: Floats = self.squares.sum(axis=0) + self.counts @ self.mean_offsets() ** 2
        return squares

    def merged(self, other: Statistics) -> Statistics:
        """The statistics of both sets of rows (Chan, Golub and LeVeque's pairwise update).

        Both sides have the same encoding and basis. New classes go last.
        """
        level = min(self.level, other.level)
        mine, other = self.reduced(level), other.reduced(level)
        position = {label: k for k, label in enumerate(mine.classes)}
        at = np.array([position.setdefault(label, len(position)) for label in other.classes])
        counts, n_rows, means, squares = (
            _padded(array, len(position))
            for array in (mine.counts, mine.n_rows, mine.means, mine.squares)
        )
        n_rows[at] += other.n_rows
        scatter = _padded(mine.scatter, level.matrices(len(position)))
        with np.errstate(over="ignore", invalid="ignore"):
            share = other.counts / (counts[at] + other.counts)
            shift = other.means - means[at]
            # The scatter gains shift shift' n m / (n + m); a new class has n = 0 and share = 1.
            spread = shift * np.sqrt(counts[at] * share)[:, None]
            counts[at] += other.counts
            means[at] += shift * share[:, None]
            squares[at] += other.squares + spread**2
            if level is ScatterLevel.PER_CLASS:
                scatter[at] += other.scatter + spread[:, :, None] * spread[:, None, :]
            elif level is ScatterLevel.POOLED:
                scatter += other.scatter + spread.T @ spread
        arrays = counts, n_rows, means, squares, scatter
        parts = {name: part.merged(other.parts[name]) for name, part in self.parts.items()}
        rest = self.basis, parts, self.is_decayed or other.is_decayed, self.squared_with(other, 1)
        return Statistics(self.encoding, tuple(position), level, *arrays, *rest)

    def squared_with(self, other: Statistics, sign: int) -> float | None:
        """The `squared_weights` of their sum, or of their difference."""
        if self.squared_weights is None and other.squared_weights is None:
            return None
        return max(self._squared_total + sign * other._squared_total, 0)

    @property
    def _squared_total(self) -> float:
        return self.total if self.squared_weights is None else self.squared_weights

    def reduced(self, level: ScatterLevel) -> Self:
        """Keep no more than `level`."""
        if level >= self.level:
            return self
        if level is ScatterLevel.POOLED:
            return replace(self, level=level, scatter=self.scatter.sum(axis=0, keepdims=True))
        return replace(self, level=level, scatter=self.scatter[:0].copy())

    def scaled(self, factor: float) -> Self:
        """As if every weight had been multiplied by `factor`."""
        sums = {name: factor * getattr(self, name) for name in ("counts", "squares", "scatter")}
        parts = {name: part.scaled(factor) for name, part in self.parts.items()}
        if factor != 1:
            sums["squared_weights"] = factor * factor * self._squared_total
        return replace(self, parts=parts, **sums)

    def decayed(self, factor: float | None) -> Self:
        return (
            self if factor is None or factor == 1 else replace(self.scaled(factor), is_decayed=True)
        )

    def can_join(self, other: Statistics) -> bool:
        """Whether both are of the same columns, basis and type of label."""
        is_alike = self.encoding.form == other.encoding.form and self.has_basis_of(other)
        return is_alike and type(self.classes[0]) is type(other.classes[0])

    def has_basis_of(self, other: Statistics) -> bool:
        if self.basis is None or other.basis is None:
            return self.basis is other.basis
        return self.basis.equals(other.basis)

    def with_parts(self, names: tuple[PartName, ...]) -> Self:
        basis = self.basis.only(names) if self.basis and names else None
        return replace(self, basis=basis, parts={name: self.parts[name] for name in names})

    def with_features(self, columns: Ints) -> Self:
        """Select or reorder features. Each then counts as a column of numbers."""
        if np.array_equal(columns, np.arange(len(self.features))):
            return self
        return replace(
            self,
            encoding=Encoding.of_numbers(tuple(self.features[j] for j in columns)),
            means=self.means.take(columns, axis=1),
            squares=self.squares.take(columns, axis=1),
            scatter=self.scatter.take(columns, axis=1).take(columns, axis=2),
        )

    def with_classes(self, classes: Sequence[Label]) -> Self:
        """Select or reorder classes. A pooled scatter cannot give a class back, so it is lost."""
        if tuple(classes) == self.classes:
            return self
        source = self
        if len(classes) < len(self.classes) and self.level is ScatterLevel.POOLED:
            source = self.reduced(ScatterLevel.VARIANCES)
        position = {label: k for k, label in enumerate(self.classes)}
        at = [position[label] for label in classes]
        return replace(
            source,
            classes=tuple(classes),
            # Those of the classes that go are not known apart, so this is their share.
            squared_weights=self.squared_weights
            and self.squared_weights * float(self.counts[at].sum() / self.total),
            parts={name: part.with_classes(classes) for name, part in self.parts.items()},
            counts=self.counts[at],
            n_rows=self.n_rows[at],
            means=self.means[at],
            squares=self.squares[at],
            scatter=self.scatter[at] if self.level is ScatterLevel.PER_CLASS else source.scatter,
        )

    def check_range(self) -> None:
        """Refuse features whose squares a double cannot hold."""
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.total_squares
            variances = squares / self.total
            magnitudes = np.maximum(np.abs(self.means).max(axis=0), np.sqrt(variances))
        too_large = ~(np.maximum(squares, variances) < _LARGEST_SQUARE)
        too_small = (magnitudes > 0) & (magnitudes < _SMALLEST_MAGNITUDE)
        for faulty, size in ((too_large, "large"), (too_small, "small")):
            if faulty.any():
                names = listing(self.features[j] for j in np.flatnonzero(faulty))
                raise InvalidError(
                    "out_of_range",
                    f"The values of {names} are too {size} to square in double precision. "
                    "Rescale them, or remove any placeholder values.",
                )


def squared_weights_for(counts: Floats, effective_size: float | None) -> float | None:
    return effective_size and float(counts.sum() * (counts.sum() / effective_size))


def whole_where_possible(counts: Floats) -> list[int | float]:
    """For showing counts: as integers, unless weights have made them fractional."""
    return [int(n) if n.is_integer() and n < 2**53 else n for n in counts.tolist()]


def _padded(array: Floats, length: int) -> Floats:
    padded = np.zeros((length, *array.shape[1:]))
    padded[: len(array)] = array
    return padded
