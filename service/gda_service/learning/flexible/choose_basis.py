"""Choose a basis from a sample of rows. Labels play no part, so leave-one-out stays honest."""

from dataclasses import replace

import numpy as np

from gda_service.core.basis import Basis, Expander, PartName, indicator_ids
from gda_service.core.types import Floats, Ints
from gda_service.learning.validation.folds import Sample

_RAMPS_PER_NUMBER = 6
# Wide tables get fewer ramps to a number, and past this many no model of the ramps at all.
_MOST_LINEAR_FEATURES = 1000
_FEWEST_WAVES, MOST_WAVES = 96, 420
# Each wave takes one of each: the inputs that it runs through, and its radians to a deviation.
_INPUTS_PER_WAVE = (2, 3, 6, 10**9)
_FREQUENCIES = (0.7, 1.4, 2.5)
# In deviations: a ramp across a long tail counts as no wider than this.
_WIDEST_RAMP = 2
_INDICATOR_SCALE = 2
N_BACKGROUNDS = 16


def choose_basis(sample: Sample) -> Basis | None:
    """None if no column varies."""
    encoding, n_rows = sample.encoding, len(sample.codes)
    weights = np.ones(n_rows) if sample.weights is None else sample.weights
    numbers = np.ascontiguousarray(encoding.unfilled(sample.values).T[encoding.numbers])
    ids = {key: j for key, j in indicator_ids(encoding).items() if np.ptp(sample.values[:, j])}
    per_number = (_MOST_LINEAR_FEATURES - len(ids)) // max(len(numbers), 1)
    knots = _quantiles(numbers, weights, min(max(per_number, 2), _RAMPS_PER_NUMBER))
    sources, steps = (np.diff(knots) > 0).nonzero()
    if not (n_linear := len(sources) + len(ids)):
        return None
    lows, widths = knots[sources, steps], np.diff(knots)[sources, steps]
    parts: tuple[PartName, ...] = (
        ("ramps", "waves") if n_linear <= _MOST_LINEAR_FEATURES else ("waves",)
    )
    # Half of an input follows a number's rank, and half its value.
    heights = 0.55 + np.minimum(widths / _deviations(numbers, weights)[sources], _WIDEST_RAMP) / 2
    arrays = np.array(list(ids)), np.zeros(n_linear), *[np.empty((0, 0))] * 2, np.empty(0)
    basis = Basis(parts, sources.astype(np.float64), lows, widths, heights, *arrays)

    linear = Expander(basis, encoding).linear(sample.values)
    is_measured = np.vstack([np.isfinite(numbers)[sources], np.ones((len(ids), n_rows), bool)])
    basis = replace(basis, centre=linear @ weights / (is_measured @ weights))
    inputs = Expander(basis, encoding).inputs((linear - basis.centre[:, None]) * is_measured)
    variances = inputs**2 @ weights / weights.sum()
    scales = np.append(variances[: len(inputs) - len(ids)] ** -0.5, [_INDICATOR_SCALE] * len(ids))
    n_waves = int(np.clip(max(weights.sum(), n_rows), _FEWEST_WAVES, MOST_WAVES))
    directions, phases = _waves(variances * scales**2, n_waves)
    backgrounds = _backgrounds(basis.centre[len(sources) :], encoding.owners[list(ids.values())])
    return replace(
        basis, backgrounds=backgrounds, directions=directions * scales[:, None], phases=phases
    )


def _backgrounds(shares: Floats, owners: Ints) -> Floats:
    """Each column's indicators are 1 in about their shares of them, whatever the other columns."""
    generator, n_rows = np.random.default_rng(0), N_BACKGROUNDS if len(shares) else 1
    flags = np.zeros((len(shares), n_rows))
    for column in np.unique(owners).tolist():
        ends = shares[owners == column].cumsum()[:, None]
        lots = (generator.permutation(n_rows) + 0.5 + 1e-6) / n_rows
        flags[owners == column] = np.diff(lots < ends, axis=0, prepend=False)
    return flags - shares[:, None]


def _quantiles(numbers: Floats, weights: Floats, n_steps: int) -> Floats:
    """(V, n_steps + 1), from the least to the greatest measured value of each row of (V, N)."""
    order = numbers.argsort(axis=1)
    ranked = np.take_along_axis(numbers, order, axis=1)
    below = (weights[order] * np.isfinite(ranked)).cumsum(axis=1)
    shares = np.linspace(0, 1, n_steps + 1) * (1 - 1e-12)
    at = np.array([row.searchsorted(shares * row[-1]) for row in below], dtype=np.intp)
    return np.take_along_axis(ranked, at.reshape(-1, n_steps + 1), axis=1)


def _deviations(numbers: Floats, weights: Floats) -> Floats:
    counted = weights * np.isfinite(numbers)
    counted /= np.maximum(counted.sum(axis=1, keepdims=True), 1e-300)
    numbers = np.nan_to_num(numbers)
    means: Floats = np.vecdot(counted, numbers)
    variances: Floats = np.vecdot(counted, (numbers - means[:, None]) ** 2)
    return np.sqrt(variances)


def _waves(variances: Floats, n_waves: int) -> tuple[Floats, Floats]:
    """Directions (inputs, M) and phases. An input is picked as often as its variance says."""
    generator, shape = np.random.default_rng(0), (len(variances), n_waves)
    lots = generator.gumbel(size=shape) + np.log(np.maximum(variances, 1e-300))[:, None]
    n_inputs = np.minimum(np.resize(_INPUTS_PER_WAVE, n_waves), len(variances))
    is_picked = lots >= np.sort(lots, axis=0)[-n_inputs, np.arange(n_waves)]
    directions = generator.standard_normal(shape) * is_picked / np.sqrt(variances @ is_picked)
    return directions * np.resize(_FREQUENCIES, n_waves) / (2 * np.pi), generator.random(n_waves)
