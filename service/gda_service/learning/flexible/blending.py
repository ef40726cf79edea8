"""Build a flexible model's blend from its statistics, under the choice that its fit made."""

import numpy as np

from gda_service.core.blend import Blend, LinearScores
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.schemas.flexible import Flexible, Part
from gda_service.tables.labels import label_text

_OUTGROWN = 5
# From this many rows, more would hardly change the choice.
_AMPLE_ROWS = 50_000


def blend_of(statistics: Statistics, choice: Flexible | None) -> Blend | None:
    """None unless it has parts besides the plain Gaussians."""
    if choice is None or statistics.basis is None:
        return None
    heights = np.array([choice.offsets.get(label_text(label), 0.0) for label in statistics.classes])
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
