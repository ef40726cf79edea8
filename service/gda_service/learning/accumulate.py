"""Sum labelled rows into statistics, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

from gda_service.budget import Budget
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import Variant
from gda_service.errors import InvalidError
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import check_size, fits_limits, kept_level, statistics_bytes
from gda_service.schemas.summary import Description
from gda_service.tables.batches import Batch, GapFilter
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.labels import check_same_type

_ROWS_PER_CLASS = 50
_MOST_JOINED_CELLS = 20_000_000
# A batch's statistics, the total before and after, and the temporaries of merging them.
_WORKING_COPIES = 6
_IN_PARTS = 'Send the rows in parts, as updates, or choose a simpler "variant".'


@dataclass(frozen=True)
class Totals:
    """All that is kept of some rows once they have been read."""

    statistics: Statistics | None  # None if no row counted
    gaps: GapFilter
    reservoir: Reservoir | None = None
    n_rows: int = 0  # that were read, whether they counted or not

    def checked(self, known: Sequence[Label] = ()) -> tuple[Statistics, list[Note]]:
        """Refuses if no row is left, or if gaps have cost a class that is not `known` already."""
        notes = self.gaps.notes((*known, *(self.statistics.classes if self.statistics else ())))
        assert self.statistics is not None
        return self.statistics, notes

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """As if all their rows had been read together. Reservoirs must have different seeds."""
        present = [part.statistics for part in parts if part.statistics]
        for statistics in present[1:]:
            check_same_type(statistics.classes, present[0].classes)
            if statistics.features != present[0].features:
                raise InvalidError(
                    "features_differ", 'The partitions\' columns differ. List them in "features".'
                )
        total = reduce(Statistics.merged, present) if present else None
        reservoirs = [part.reservoir for part in parts if part.reservoir]
        return cls(
            total,
            reduce(GapFilter.merged, (part.gaps for part in parts)),
            Reservoir.merged(reservoirs, total) if reservoirs and total else None,
            sum(part.n_rows for part in parts),
        )


def accumulate(
    dataset: Dataset,
    missing: str,
    variants: Sequence[Variant],
    budget: Budget,
    reservoir: Reservoir | None = None,
    spare: ScatterLevel = ScatterLevel.VARIANCES,
    base: Description | None = None,
) -> Totals:
    """Sum the rows for the first of `variants` that stays within the limits.

    The `spare` level of scatter is kept too while it is small. `reservoir` is offered every row.
    `base` describes the model that they are for, unless that is a new one.
    """
    gaps, limits = GapFilter(missing), budget.limits
    total: Statistics | None = None
    form = (tuple(base.features), base.classes) if base else (None, [])
    for batch in _worth_merging(gaps.complete(dataset.labelled(Meter(budget), *form))):
        labels, width = batch.labels, len(batch.features)
        shape = len({*batch.classes, *(total.classes if total else ())}), width
        variant = next((v for v in variants if fits_limits(limits, v, *shape)), variants[-1])
        check_size(limits, variant, *shape)
        level = kept_level(limits, variant, spare, *shape)
        size, per_row = statistics_bytes(level, *shape), width**2 if level else 0
        budget.spend(len(batch.values) * per_row, _IN_PARTS, later=dataset.n_unread * per_row)
        budget.reserve((_WORKING_COPIES if total else 2) * size + 2 * batch.values.nbytes)
        part = Statistics.of_rows(
            batch.features, labels.distinct, level, batch.values, labels.codes, batch.weights
        )
        total = part if total is None else total.merged(part)
        if reservoir:
            reservoir.add(batch, total)
    return Totals(total, gaps, reservoir, dataset.n_read)


def _worth_merging(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Each class costs a batch as much as dozens of rows, so with many classes, join batches."""
    waiting: list[Batch] = []
    n_rows = 0
    for batch in batches:
        waiting.append(batch)
        n_rows += len(batch.values)
        enough = n_rows >= _ROWS_PER_CLASS * len(batch.labels.distinct)
        if enough or n_rows * len(batch.features) >= _MOST_JOINED_CELLS:
            joined, waiting, n_rows = Batch.joined(waiting), [], 0
            yield joined
    if waiting:
        yield Batch.joined(waiting)
