"""Take rows out of statistics again.

A difference has the rounding error of the larger sums. So what should be exactly zero, as for a
column that has become constant, is made so, since repairs depend on it; and what is too small to
trust is refused.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gda_service.core.linalg import add_to_diagonals, diagonals, eigenvalues_exceed
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Bools, Floats
from gda_service.errors import ConflictError, listing

# Rounding adds up over many updates, so this allows for more than one subtraction's.
_ROUNDING = 256 * float(np.finfo(float).eps)
# A sum of squares that falls to this share of itself is left with an error of about 1e-6.
_SMALLEST_SHARE = 2e-10
# A constant is taken to be a short decimal, if one lies a thousand times nearer than by chance.
_COARSENESS = 1000
# Beside values this large, such as a placeholder of 1e30, any ordinary number looks like zero.
_DWARFED, _LARGEST_VALUE = 1e-4, 1e9


class Rounding(NamedTuple):
    """(K, D) each: how far a difference may be from the truth."""

    means: Floats
    squares: Floats


def subtracted(
    whole: Statistics, part: Statistics, *, is_bounded: bool = False
) -> tuple[Statistics, Rounding]:
    """Both have the same encoding, level and basis. A class that has no weight left is dropped.

    `is_bounded` promises that no row can lie far from the others.
    """
    if strangers := [label for label in part.classes if label not in whole.classes]:
        raise _never_learnt(f"the model has no class {listing(strangers)}")
    part = _with_classes_of(whole, part)
    lacking = (part.counts @ part.means > 0) & (whole.counts @ whole.means == 0)
    lacking[whole.encoding.numbers] = False
    if lacking.any():
        raise _never_learnt(
            f"no row has {listing(whole.features[j] for j in np.flatnonzero(lacking))}"
        )
    counts = whole.counts - part.counts
    if (overdrawn := counts < -_ROUNDING * whole.counts).any():
        names = listing(whole.classes[k] for k in np.flatnonzero(overdrawn))
        raise _never_learnt(f"class {names} would have fewer than no rows")
    kept = counts > _ROUNDING * whole.counts
    if not kept.any():
        raise nothing_left()

    # The pairwise update, solved for one side: the scatter loses shift shift' n m / (n - m).
    growth = np.divide(whole.counts, counts, out=np.ones_like(counts), where=kept)[:, None]
    shift = whole.means - part.means
    spread: Floats = shift * np.sqrt(part.counts[:, None] * growth)
    means = whole.means + shift * (part.counts / whole.counts)[:, None] * growth
    squares = whole.squares - part.squares - spread**2
    between = spread[:, :, None] * spread[:, None] if _is_per_class(whole) else None
    scatter = whole.scatter - part.scatter
    if len(scatter):
        scatter -= spread.T @ spread if between is None else between

    rounding = _rounding(whole, part, growth)
    _check_squares(whole, squares, rounding.squares, kept)
    if not is_bounded:
        _check_precision(whole, counts * kept, means, squares, rounding)
    if len(scatter):
        scatter = _without_rounding(whole, scatter, rounding.squares)
    is_unweighted = (whole.n_rows == whole.counts) & (whole.squared_weights is None)
    rest = replace(
        whole,
        classes=tuple(whole.classes[k] for k in np.flatnonzero(kept)),
        counts=counts[kept],
        squared_weights=whole.squared_with(part, -1),
        n_rows=np.where(is_unweighted, counts, np.maximum(whole.n_rows - part.n_rows, 1))[kept],
        means=means[kept],
        squares=squares[kept],
        scatter=scatter[kept] if _is_per_class(whole) else scatter,
    )
    rounding = Rounding(*(each[kept] for each in rounding))
    return with_exact_zeros(rest, rounding), rounding


def with_exact_zeros(statistics: Statistics, rounding: Rounding) -> Statistics:
    """With no spread that is only rounding, and equal means where a constant is the same."""
    is_flat = statistics.squares <= rounding.squares
    squares = np.where(is_flat, 0, statistics.squares)
    short, is_round = _rounded(statistics.means, rounding.means)
    means = np.where(is_flat & is_round, short, statistics.means)
    columns = np.arange(means.shape[1])
    surest = rounding.means.argmin(axis=0), columns
    agrees = np.abs(means - means[surest]) <= 2 * rounding.means
    means = np.where(is_flat & is_flat[surest] & agrees, means[surest], means)
    scatter = statistics.scatter
    if len(scatter):
        diagonal = squares if _is_per_class(statistics) else squares.sum(axis=0, keepdims=True)
        # Rescaling, unlike overwriting the diagonal, keeps the eigenvalues from turning negative.
        found = diagonals(scatter)
        scales = np.sqrt(np.divide(diagonal, found, out=np.zeros_like(found), where=found > 0))
        scatter = scatter * (scales[:, :, None] * scales[:, None])
        add_to_diagonals(add_to_diagonals(scatter, -diagonals(scatter)), diagonal)
    return replace(statistics, means=means, squares=squares, scatter=scatter)


def _is_per_class(statistics: Statistics) -> bool:
    return statistics.level is ScatterLevel.PER_CLASS


def _with_classes_of(whole: Statistics, part: Statistics) -> Statistics:
    """With no weight in those that it lacks."""
    position = {label: k for k, label in enumerate(whole.classes)}
    at, arrays = [position[label] for label in part.classes], {}
    for name in ("counts", "n_rows", "means", "squares", *["scatter"] * _is_per_class(part)):
        arrays[name] = np.zeros_like(getattr(whole, name))
        arrays[name][at] = getattr(part, name)
    return replace(part, classes=whole.classes, **arrays)


def _rounding(whole: Statistics, part: Statistics, growth: Floats) -> Rounding:
    counts, is_touched = whole.counts[:, None], part.counts[:, None] > 0
    sizes = np.abs(whole.means) + np.sqrt(whole.squares / counts)
    of_means = _ROUNDING * sizes * growth * is_touched
    # Far from zero, the error in a mean outweighs that in the sum of squares around it.
    lever = np.sqrt(counts * whole.squares / growth) + counts / growth * of_means
    return Rounding(of_means, lever * of_means / 16 + _ROUNDING * whole.squares * is_touched)


def _check_squares(whole: Statistics, squares: Floats, rounding: Floats, kept: Bools) -> None:
    if (negative := squares < -rounding).any():
        raise _never_learnt(f"{_named(whole, negative)} would have a negative variance")
    if (unequal := (squares > rounding) & ~kept[:, None]).any():
        names = _named(whole, unequal)
        raise _never_learnt(f"they are as many as their class has, but differ in {names}")


def _check_precision(
    whole: Statistics, counts: Floats, means: Floats, squares: Floats, rounding: Rounding
) -> None:
    """A spread that rounding has drowned must not pass for a column that has become constant."""
    is_flat, before = squares <= rounding.squares, np.sqrt(whole.squares / whole.counts[:, None])
    is_drowned = ~is_flat & (squares < _SMALLEST_SHARE * whole.squares)
    # As much spread as another class has would not show either.
    usual = (squares * ~is_flat / whole.counts[:, None]).max(axis=0) * whole.counts[:, None]
    is_hidden = (usual > 0) & (usual < rounding.squares)
    # Or the value that is left is dwarfed by those that went, and is not clearly a round number.
    is_round = _rounded(means, rounding.means)[1] | (counts <= whole.unit_weights * 1.5)[:, None]
    is_hidden |= (np.abs(means) < _DWARFED * before) & (~is_round | (before > _LARGEST_VALUE))
    is_drowned |= is_flat & is_hidden & (counts > 0)[:, None]
    if is_drowned.any():
        raise ConflictError(
            "removal_too_inexact",
            f"These rows lie so far out in {_named(whole, is_drowned)} that rounding hides what "
            "spread the others have. Fit again; or, if an update brought them, send the later rows "
            'again with a "base" from before it.',
        )


def _named(statistics: Statistics, faulty: Bools) -> str:
    """The columns of (K, D)."""
    names, owners = statistics.encoding.names, statistics.encoding.owners
    return listing(names[j] for j in np.unique(owners[faulty.any(axis=0)]))


def _without_rounding(whole: Statistics, scatter: Floats, rounding: Floats) -> Floats:
    """In place, make zero each eigenvalue that is within rounding of it. None may be negative."""
    of_matrices = rounding if _is_per_class(whole) else rounding.sum(axis=0, keepdims=True)
    before = diagonals(whole.scatter)
    for matrix, noise, squares in zip(scatter, of_matrices, before, strict=True):
        if not noise.any():
            continue
        noise = noise + _ROUNDING * squares
        at = np.flatnonzero(matrix.diagonal() > noise)
        block, units = np.ix_(at, at), np.outer(*[np.sqrt(noise[at])] * 2)
        if not len(at) or eigenvalues_exceed((matrix[block] / units)[None], 1).all():
            continue
        # Correlations, unlike those units, leave the small eigenvalues well determined.
        deviations = np.sqrt(matrix.diagonal()[at])
        units, shares = np.outer(deviations, deviations), noise[at] / deviations**2
        values, vectors = np.linalg.eigh(matrix[block] / units)
        if values[0] < -len(at) * shares.max():
            raise _never_learnt("a combination of the features would have a negative variance")
        small = values < shares @ vectors**2
        matrix[block] -= (vectors[:, small] * values[small]) @ vectors[:, small].T * units
    return (scatter + scatter.mT) / 2


@np.errstate(all="ignore")
def _rounded(values: Floats, rounding: Floats) -> tuple[Floats, Bools]:
    """The nearest short decimals, and whether each may be the true value."""
    scales = 10 ** -np.ceil(np.log10(_COARSENESS * rounding))
    short = np.rint(values * scales) / scales + 0.0
    return short, np.abs(short - values) <= rounding


def nothing_left() -> ConflictError:
    return ConflictError(
        "nothing_left", "That would remove every row. Delete the model, or fit it again."
    )


def _never_learnt(evidence: str) -> ConflictError:
    return ConflictError(
        "rows_not_in_model",
        f"The model cannot hold these rows: {evidence}. Nothing was removed. Send rows that it "
        "learned from and still has, with the labels and weights that they had. If they have "
        'a level that was pooled then, remove them by "versions".',
    )
