"""A random sample of a stream of labelled rows, drawn in one pass and in bounded memory.

Each row gets a random key, and is kept while that is below its class's rate of sampling. The rates
only fall as rows arrive, so a row that is dropped is never wanted again, and reservoirs merge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.features.batches import Batch
from gda_service.learning.validation.folds import Sample

# Wide rows fill these sooner, though a tenth of the capacity is always kept.
_MOST_CELLS = 2_000_000
# Small arrays that outlive many batches fragment the heap.
_MOST_PARTS = 8
_HEAD_ROWS = 1000
_Part = tuple[Batch, Floats]  # with each row's key


@dataclass
class Reservoir:
    capacity: int  # rows; rare classes can add half as many again
    seed: int = 0
    _parts: list[_Part] = field(default_factory=list)
    _n_batches: int = 0
    head: Batch | None = None  # the first rows, which unlike the others are neighbours

    def add(self, batch: Batch, seen: Statistics) -> None:
        """`seen` covers every row so far, these included."""
        keys = np.random.default_rng([self.seed, self._n_batches]).random(len(batch.values))
        self._n_batches += 1
        self.head = self.head or batch.only(
            np.arange(len(keys)) < min(self._room(seen), _HEAD_ROWS)
        )
        self._parts += _thinned([(batch, keys)], seen, self._room(seen))
        n_held = sum(len(keys) for _, keys in self._parts)
        if n_held > 2 * self._room(seen) or len(self._parts) > _MOST_PARTS:
            self._parts = _thinned(self._parts, seen, self._room(seen))

    @classmethod
    def merged(cls, reservoirs: Sequence[Self], seen: Statistics) -> Self:
        """They must have different seeds."""
        first, parts = reservoirs[0], [part for each in reservoirs for part in each._parts]
        return replace(first, _parts=_thinned(parts, seen, first._room(seen)))

    def sample(self, seen: Statistics, n_rows: float) -> Sample:
        """About `n_rows`, or all the rows if there are no more."""
        n_rows = min(n_rows, self._room(seen))
        ((batch, _),) = _thinned(self._parts, seen, n_rows)
        return Sample.of_batch(batch, seen.classes, _chances(batch, seen, n_rows))

    def _room(self, seen: Statistics) -> float:
        return min(max(_MOST_CELLS / len(seen.features), self.capacity / 10), self.capacity)


def _thinned(parts: list[_Part], seen: Statistics, n_rows: float) -> list[_Part]:
    """As one part, or none."""
    kept = []
    for batch, keys in parts:
        if (keep := keys < _chances(batch, seen, n_rows)).any():
            kept.append((batch.only(keep), keys[keep]))
    if not kept:
        return []
    batches, all_keys = zip(*kept, strict=True)
    return [(Batch.joined(batches, seen.encoding), np.concatenate(all_keys))]


def _chances(batch: Batch, seen: Statistics, n_rows: float) -> Floats:
    """Rare classes are oversampled, and a heavy row is as likely as any of its copies."""
    rates = n_rows / np.minimum(seen.size, 2 * len(seen.classes) * seen.sizes)
    chances: Floats = rates[batch.labels.codes_in(seen.classes)]
    if batch.weights is not None:
        chances *= np.maximum(batch.weights, 1)
    return np.minimum(chances, 1, out=chances)
