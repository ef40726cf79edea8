"""Sum labelled rows into statistics, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

from gda_service.budget import Budget
from gda_service.core.basis import Basis
from gda_service.core.encoding import Encoding
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import VARIANTS, Variant
from gda_service.features.batches import Batch, batches_of
from gda_service.features.markers import refuse_markers
from gda_service.features.recoding import combined, common_encoding
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import check_size, fits_limits, kept_level, statistics_bytes
from gda_service.settings import Limits
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.gap_filter import GapFilter
from gda_service.tables.labels import check_same_type
from gda_service.tables.table import CELLS_AT_ONCE, Table

_ROWS_PER_CLASS = 50
_MOST_JOINED_CELLS = 20_000_000
# A batch's statistics, the total before and after, and the temporaries of merging them.
_WORKING_COPIES = 6
# A flexible fit may do this many times the usual arithmetic, or no long file could have one.
_FLEXIBLE_ALLOWANCE = 10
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
        total = combined(present) if present else None
        reservoirs = [part.reservoir for part in parts if part.reservoir]
        return cls(
            total,
            reduce(GapFilter.merged, (part.gaps for part in parts)),
            Reservoir.merged(reservoirs, total) if reservoirs and total else None,
            sum(part.n_rows for part in parts),
        )


class Reading(NamedTuple):
    """How to read the rows, beyond what the dataset's options say."""

    missing: str
    encoding: Encoding | None = None  # None to decide it from the rows
    classes: Sequence[Label] = ()  # those of the model that the rows are for
    refuses_markers: bool = False
    basis: Basis | None = None  # whose parts to sum too

    def tables(self, dataset: Dataset, gaps: GapFilter, budget: Budget) -> Iterator[Table]:
        read = dataset.labelled(Meter(budget), self.encoding, self.classes)
        for table in gaps.complete(read, drops_unlabelled=dataset.drops_unlabelled):
            if self.refuses_markers and table.encoding.na_values not in ((), ("",)):
                refuse_markers(table)
            yield table


def accumulate(
    dataset: Dataset,
    reading: Reading,
    variants: Sequence[Variant],
    budget: Budget,
    reservoir: Reservoir | None = None,
    spare: ScatterLevel = ScatterLevel.VARIANCES,
) -> Totals:
    """Sum the rows for the first of `variants` that stays within the limits.

    The `spare` level of scatter is kept too while it is small. `reservoir` is offered every row.
    """
    gaps, limits = GapFilter(reading.missing), budget.limits
    total: Statistics | None = None
    batches = (
        batch
        for table in reading.tables(dataset, gaps, budget)
        for batch in batches_of(table, limits, total.encoding if total else None)
    )
    for batch in _worth_merging(batches):
        width = max(len(batch.encoding.features), len(total.features) if total else 0)
        shape = len({*batch.classes, *(total.classes if total else ())}), width
        variant = next((v for v in variants if fits_limits(limits, v, *shape)), variants[-1])
        check_size(limits, variant, *shape)
        level = kept_level(limits, variant, spare, *shape)
        size, per_row = statistics_bytes(level, *shape), width**2 if level else 0
        if basis := reading.basis:
            size += _bytes_of_parts(basis, shape[0], budget)
            per_row += sum(n * n for n in basis.sizes.values()) // _FLEXIBLE_ALLOWANCE
        budget.spend(len(batch.values) * per_row, _IN_PARTS, later=dataset.n_unread * per_row)
        budget.reserve((_WORKING_COPIES if total else 2) * size + 2 * batch.values.nbytes)
        total = added(total, batch.statistics(level, reading.basis), variants[-1], limits)
        if reservoir:
            reservoir.add(batch, total)
    return Totals(total, gaps, reservoir, dataset.n_read)


def _bytes_of_parts(basis: Basis, n_classes: int, budget: Budget) -> int:
    """The bytes of its parts' statistics, which must be within the limits."""
    size = sum(statistics_bytes(ScatterLevel.POOLED, n_classes, n) for n in basis.sizes.values())
    budget.limits.check(
        "max_model_bytes", size, "bytes in the flexible model", 'Choose another "variant".'
    )
    return size + 8 * CELLS_AT_ONCE


def added(
    total: Statistics | None, part: Statistics, variant: Variant, limits: Limits
) -> Statistics:
    """New levels can make the two together too wide for their scatter, or for `variant`."""
    parts = [part] if total is None else [total, part]
    encoding = common_encoding(parts)
    if encoding.has_indicators:
        shape = len({label for each in parts for label in each.classes}), len(encoding.features)
        check_size(limits, variant, *shape)
        affordable = (v.level for v in VARIANTS.values() if fits_limits(limits, v, *shape))
        level = max(affordable)
        parts = [each.reduced(level) for each in parts]
    return combined(parts, encoding)


def _worth_merging(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Each class costs a batch as much as dozens of rows, so with many classes, join batches."""
    waiting: list[Batch] = []
    n_rows = 0
    for batch in batches:
        if waiting and batch.encoding != waiting[0].encoding:
            joined, waiting, n_rows = Batch.joined(waiting), [], 0
            yield joined
        waiting.append(batch)
        n_rows += len(batch.values)
        enough = n_rows >= _ROWS_PER_CLASS * len(batch.labels.distinct)
        if enough or n_rows * batch.values.shape[1] >= _MOST_JOINED_CELLS:
            joined, waiting, n_rows = Batch.joined(waiting), [], 0
            yield joined
    if waiting:
        yield Batch.joined(waiting)
