"""Build a flexible model's blend from its statistics, under the choice that its fit made."""

import numpy as np

from gda_service.core.basis import Basis
from gda_service.core.blend import Blend, LinearScores
from gda_service.core.indicators import measured
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.errors import listing
from gda_service.prediction.calibration import offsets_of
from gda_service.schemas.flexible import Flexible, Part

_OUTGROWN = 5
# From this many rows, more would hardly change the choice.
_AMPLE_ROWS = 50_000
# From the middle of a range, in spans of it: a little over half, for rows that are just outside.
_FURTHEST = 0.55


def blend_of(statistics: Statistics, choice: Flexible | None) -> Blend | None:
    """None unless it has parts besides the plain Gaussians."""
    if choice is None or statistics.basis is None:
        return None
    heights = offsets_of(choice.offsets, statistics.classes)
    chosen, slopes = {part.name: part for part in choice.parts}, {}
    for name, of_part in statistics.parts.items():
        weight = chosen[name].weight
        scores = LinearScores.of(of_part, chosen[name].shrinkage or 1)
        slopes[name] = weight * scores.slopes
        heights += weight * scores.heights
    return Blend(statistics.basis, statistics.encoding, choice.parts[0].weight, slopes, heights)


def gaussians_alone(statistics: Statistics) -> Flexible:
    return Flexible(n_rows=statistics.size, parts=[Part(name="gaussian", weight=1.0)], offsets={})


def uncalibrated(choice: Flexible, gaussian_scale: float) -> Flexible:
    """The parts in the same proportions, but as a mean of log-likelihoods."""
    weights = [part.weight for part in choice.parts]
    weights[0] *= gaussian_scale
    pairs = zip(choice.parts, weights, strict=True)
    parts = [part.model_copy(update={"weight": weight / sum(weights)}) for part, weight in pairs]
    return Flexible(n_rows=choice.n_rows, parts=parts, offsets={})


def outgrown_note(choice: Flexible, statistics: Statistics) -> list[Note]:
    if choice.n_rows >= _AMPLE_ROWS or statistics.size < _OUTGROWN * choice.n_rows:
        return []
    message = (
        f"This model's shape was chosen on {choice.n_rows:,.0f} rows, and it now has "
        f"{statistics.size:,.0f}. A new fit to all of them could follow them more closely."
    )
    return [Note("outgrown_choice", message)]


def out_of_range_note(basis: Basis, statistics: Statistics) -> list[Note]:
    """Ramps and waves are flat past the outermost knots, so they learn nothing of rows there."""
    sources, firsts = np.unique(basis.sources.astype(np.intp), return_index=True)
    if not len(sources):
        return []
    lows, spans = basis.lows[firsts], np.add.reduceat(basis.widths, firsts)
    features = statistics.encoding.numbers[sources]
    shares, means, squares = (each[:, features] for each in measured(statistics))
    counts = statistics.counts[:, None] * shares
    # No value within the range is further from its middle than half its span.
    around_middle = squares + counts * (means - lows - spans / 2) ** 2
    is_outside = around_middle > counts * (_FURTHEST * spans) ** 2
    if not is_outside.any():
        return []
    names = listing(statistics.features[j] for j in features[is_outside.any(axis=0)])
    message = (
        f"Many rows lie outside the range of {names} that this model's shape was chosen on, where "
        "it may not tell them apart. Fit it again on all the rows."
    )
    return [Note("outside_fitted_range", message)]
