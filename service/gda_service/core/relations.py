"""What held in every training row: constant features, and linear equations among the others.

A Gaussian says nothing about these, since it ignores such a feature or is regularised past it. But
a row that breaks one is unlike any that was seen, and an equation can supply a missing value.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gda_service.budget import FEWER_ROWS, Budget
from gda_service.core.grouping import distinct_patterns, rows_by_code
from gda_service.core.linalg import add_to_diagonals, inverse_cholesky
from gda_service.core.redundancy import constant_columns, dependent_columns, standardised_scatter
from gda_service.core.statistics import Statistics
from gda_service.core.structures import ROUNDING_EIGENVALUE
from gda_service.core.types import Bools, Floats, Ints

UNBROKEN = -1
# In deviations of an equation's training residuals: a term below the first tells nothing of its
# feature, one above the second gives its value, and a residual above the third breaks the equation.
_SMALLEST_TERM = 0.1
_EXACT_TERM = 1000
_LARGEST_RESIDUAL = 10
# As shares of its smallest term's deviation: an equation may be off by the first, and by up to the
# second if rounding to the decimal places given explains that.
_LARGEST_ERROR, _LARGEST_ROUNDING = 1e-3, 0.05
_MOST_TYPED_DECIMALS = 6
# Python's overhead for eliminating one feature, in floating-point operations.
_COST_OF_A_PIVOT = 1e6


@dataclass(frozen=True, eq=False)
class Relations:
    """Among all D features. Each of M equations is `coefficients @ (row - centre) = 0`."""

    centre: Floats  # (D,)
    scales: Floats  # (D,): deviations within classes, by which terms are compared
    constants: Ints  # features that always equalled `centre`
    dependents: Ints  # (M,): each equation's own feature, which is in no other
    coefficients: Floats  # (M, D)
    noise: Floats  # (M,): the deviation of each equation's training residuals

    @classmethod
    def find(cls, statistics: Statistics, ignored: Ints | None = None) -> Self | None:
        """None if there are none. With `ignored`, only those of the features that a fit ignored."""
        is_constant = constant_columns(statistics)
        varying = np.flatnonzero(~is_constant)
        rest = statistics.with_features(varying)
        redundant = np.isin(varying, () if ignored is None else ignored)
        # However heavy their weights, too few rows obey equations by accident.
        if ignored is None and rest.n_rows.sum() - len(rest.classes) >= len(varying):
            redundant = dependent_columns(rest).redundant
        if not (is_constant.any() or redundant.any()):
            return None
        scales, noise = np.zeros(len(is_constant)), np.empty(0)
        coefficients = np.zeros((redundant.sum(), len(is_constant)))
        if redundant.any():
            coefficients[:, varying], noise, scales[varying] = _equations(rest, redundant)
        centre = statistics.means[0] - statistics.mean_offsets()[0]
        dependents = varying[redundant]
        found = cls(centre, scales, np.flatnonzero(is_constant), dependents, coefficients, noise)
        # A stored model may ignore a feature that the others do not determine.
        return found.only(noise < _LARGEST_ERROR * scales[dependents])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    @property
    def terms(self) -> Bools:
        """(M, D): the features in each equation."""
        return np.abs(self.coefficients) * self.scales > _SMALLEST_TERM * self.noise[:, None]

    def placed_at(self, features: Ints, n_features: int) -> Self:
        """Among more features, of which its own are those at `features`."""

        def widened(array: Floats) -> Floats:
            wide = np.zeros((*array.shape[:-1], n_features))
            wide[..., features] = array
            return wide

        return replace(
            self,
            centre=widened(self.centre),
            scales=widened(self.scales),
            constants=features[self.constants],
            dependents=features[self.dependents],
            coefficients=widened(self.coefficients),
        )

    def only(self, equations: Bools) -> Self:
        return replace(
            self,
            dependents=self.dependents[equations],
            coefficients=self.coefficients[equations],
            noise=self.noise[equations],
        )

    def defining(self, features: Ints) -> Self:
        """With only the equations of those dependents."""
        return self.only(np.isin(self.dependents, features))

    @np.errstate(over="ignore", invalid="ignore")
    def filled(self, values: Floats) -> Floats:
        """Rows (N, D), with each gap that is an equation's only one worked out from it."""
        missing, values = np.isnan(values), values.copy()
        gaps = missing @ (self.coefficients != 0).T.astype(np.float64)
        is_exact = np.abs(self.coefficients) * self.scales > _EXACT_TERM * self.noise[:, None]
        for equation, residuals in enumerate(self.residuals(values).T):
            lone = np.flatnonzero(gaps[:, equation] == 1)
            rows, columns = np.nonzero(missing[lone] & is_exact[equation])
            shifts = residuals[lone[rows]] / self.coefficients[equation, columns]
            values[lone[rows], columns] = self.centre[columns] - shifts
        return values

    def elimination_work(self, n_missing: Floats) -> Floats:
        """About the floating-point operations that `without` takes."""
        return n_missing * (_COST_OF_A_PIVOT + 20 * self.coefficients.size)

    def without(self, missing: Bools) -> tuple[Self, Self]:
        """Eliminate the `missing` features, (D,), by Gaussian elimination.

        Returns the equations that are left among the other features, and those that were spent.
        Each of the latter gives the value of an independent combination of the missing ones.
        """
        relations = self.only(~missing[self.dependents])
        coefficients, noise = relations.coefficients, relations.noise  # Copies, changed in place.
        spent = np.zeros(len(noise), dtype=bool)
        for column in np.flatnonzero(missing & coefficients.any(axis=0)).tolist():
            strengths = np.abs(coefficients[:, column]) * self.scales[column] / noise * ~spent
            if strengths[pivot := strengths.argmax()] > _SMALLEST_TERM:
                spent[pivot] = True
                factors = coefficients[:, column] / coefficients[pivot, column] * ~spent
                coefficients -= np.outer(factors, coefficients[pivot])
                noise += np.abs(factors) * noise[pivot]
        return relations.only(~spent), relations.only(spent)

    def residuals(self, values: Floats) -> Floats:
        """(N, M), with each missing value taken to be at the centre."""
        return np.asarray(np.where(np.isnan(values), 0, values - self.centre) @ self.coefficients.T)

    @np.errstate(over="ignore", invalid="ignore")
    def broken(self, values: Floats, budget: Budget) -> Ints:
        """For each row (N, D), the feature of a relation that it breaks, or `UNBROKEN`."""
        found = np.full(len(values), UNBROKEN)
        missing = np.isnan(values)
        patterns, pattern_of = missing[:1], np.zeros(len(values), np.intp)
        if missing.any():
            # Any other missing feature takes its one equation with it, and nothing more.
            shared = self.terms.sum(axis=0) > 1
            patterns, pattern_of, _ = distinct_patterns(missing & shared)
        work = self.elimination_work(patterns.sum(axis=1, dtype=np.float64)).sum()
        budget.spend(work + 8 * len(values) * self.coefficients.size, FEWER_ROWS)
        for pattern, rows in rows_by_code(pattern_of, len(patterns)):
            budget.checkpoint()
            relations = self.without(patterns[pattern])[0]
            broken = relations._broken(values[rows], missing[rows])
            if len(features := np.concatenate([self.constants, relations.dependents])):
                first, is_broken = features[broken.argmax(axis=1)], broken.any(axis=1)
                found[rows] = np.where(is_broken, first, UNBROKEN)
        return found

    def _broken(self, values: Floats, missing: Bools) -> Bools:
        """(N, constants + M)."""
        found, usual = values[:, self.constants], self.centre[self.constants]
        moved = np.abs(found - usual) > _rounding(found) + _rounding(usual) + 1e-15 * (usual == 0)
        moved &= found != usual.astype(np.float32)
        sizes, terms = np.abs(self.coefficients), self.terms
        smallest = np.where(terms, sizes * self.scales, np.inf).min(axis=1)
        rounding = np.where(missing, 0, _rounding(values)) + _rounding(self.centre)
        allowed = np.maximum(_LARGEST_RESIDUAL * self.noise, _LARGEST_ERROR * smallest)
        excess = np.abs(self.residuals(values)) - allowed - rounding @ sizes.T
        excess[missing @ terms.T.astype(np.float64) > 0] = 0
        suspects = np.flatnonzero((excess > 0).any(axis=1))
        typed = _half_last_places(values[suspects]) @ sizes.T
        excess[suspects] -= np.minimum(typed, _LARGEST_ROUNDING * smallest)
        return np.column_stack([moved, ~(excess <= 0)])


def _equations(statistics: Statistics, redundant: Bools) -> tuple[Floats, Floats, Floats]:
    """Regress the redundant features on the others. Returns coefficients, noise and scales."""
    within, between, units = standardised_scatter(statistics)
    # Any positive mix of the two scatters has the relations that both obey. Scaling the second
    # down keeps classes that are far apart from making every column look alike.
    offsets = between / max(1.0, np.abs(between).max() * np.sqrt(len(between)))
    mixed, kept = within + offsets.T @ offsets, ~redundant
    ridge = ROUNDING_EIGENVALUE * kept.sum()
    whitening = inverse_cholesky(add_to_diagonals(mixed[np.ix_(kept, kept)], ridge))
    equations = np.eye(len(units))[redundant]
    equations[:, kept] = -(whitening @ mixed[np.ix_(kept, redundant)]).T @ whitening

    def noise() -> Floats:
        squares = np.vecdot(equations @ within, equations) + ((between @ equations.T) ** 2).sum(0)
        rounding = ROUNDING_EIGENVALUE * np.vecdot(equations, equations)
        variances: Floats = np.maximum(squares, rounding)
        return np.sqrt(variances)

    # A coefficient within a few standard errors of zero is no part of its equation.
    smallest = noise() * np.clip(5 / np.sqrt(statistics.n_rows.sum()), _SMALLEST_TERM, 3)
    equations[(np.abs(equations) <= smallest[:, None]) & kept] = 0
    scales = units / np.sqrt(statistics.total)
    return equations * scales[redundant, None] / scales, noise() * scales[redundant], scales


def _rounding(values: Floats) -> Floats:
    """How far each may be from the number meant. Many rows pass through single precision."""
    is_single = (values == values.astype(np.float32)) & (values != np.rint(values))
    return np.abs(values) * np.where(is_single, 2.0**-24, 1e-13)


def _half_last_places(values: Floats) -> Floats:
    """Such as 0.05 for 29.4; 0 for a number with too many decimals to have been rounded."""
    halves = np.zeros(values.shape)
    for decimals in range(_MOST_TYPED_DECIMALS, -1, -1):
        halves[values == values.round(decimals)] = 0.5 * 10.0**-decimals
    return halves
