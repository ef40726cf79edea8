"""Turn labelled tables into statistics, a batch at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import Variant
from gda_service.errors import InvalidError, counted, listing, quote
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import check_size, fits_limits, kept_level
from gda_service.settings import Limits
from gda_service.tables.batches import Batch
from gda_service.tables.labels import MISSING
from gda_service.tables.table import Table

_ROWS_PER_CLASS = 50
_MOST_JOINED_CELLS = 20_000_000
_NAMED_ROWS = 5


@dataclass
class GapFilter:
    """Applies the `missing` option to training rows, and remembers what it dropped."""

    missing: str
    remedy: str = 'Fill them in, or set "missing" to "drop" to leave those rows out.'
    n_rows: int = 0
    n_kept: int = 0
    n_dropped: int = 0
    _by_column: Counter[str] = field(default_factory=Counter)
    _dropped_classes: set[Label] = field(default_factory=set)
    _first_dropped: list[str] = field(default_factory=list)

    def complete(self, tables: Iterable[Table]) -> Iterator[Batch]:
        for table in tables:
            assert table.labels is not None
            self.n_rows += len(table)
            labels, weights, groups = table.labels, table.weights, table.groups
            if weights is None and not table.has_gaps and labels.codes.min() != MISSING:
                self.n_kept += len(table)
                yield Batch(table.features, table.values, labels, None, groups)
                continue
            # A row of weight 0 is no row, so whatever it lacks does not matter.
            keep = np.ones(len(table), dtype=bool) if weights is None else weights != 0
            unweighted = np.zeros(len(table), dtype=bool) if weights is None else np.isnan(weights)
            unlabelled = labels.codes == MISSING
            if table.has_gaps or (unlabelled | unweighted).any():
                unmeasured = np.isnan(table.values) & (self.missing != "marginalize")
                gaps = np.column_stack([unmeasured, unlabelled, unweighted])
                gaps &= keep[:, None]
                columns = [*table.features, *table.role_names]
                if gaps.any() and self.missing != "drop":
                    raise table.gap_error(gaps, columns, self.remedy)
                dropped = gaps.any(axis=1)
                self.n_dropped += int(dropped.sum())
                # A feature may share its name with the label or the weight.
                for column in np.flatnonzero(gaps.any(axis=0)).tolist():
                    self._by_column[columns[column]] += int(gaps[:, column].sum())
                first = np.flatnonzero(dropped)[: _NAMED_ROWS - len(self._first_dropped)]
                self._first_dropped += [table.place(row).text for row in first.tolist()]
                codes = np.unique(labels.codes[dropped & ~unlabelled])
                self._dropped_classes.update(labels.distinct[code] for code in codes)
                keep &= ~dropped
            self.n_kept += int(keep.sum())
            has_gaps = table.has_gaps and self.missing == "marginalize"
            if keep.any():
                batch = Batch(table.features, table.values, labels, weights, groups, has_gaps)
                yield batch.only(keep)

    def merged(self, other: "GapFilter") -> "GapFilter":
        """As if one had seen the rows of both."""
        return replace(
            self,
            n_rows=self.n_rows + other.n_rows,
            n_kept=self.n_kept + other.n_kept,
            n_dropped=self.n_dropped + other.n_dropped,
            _by_column=self._by_column + other._by_column,
            _dropped_classes=self._dropped_classes | other._dropped_classes,
            _first_dropped=[],  # Their places would not say whose rows they were.
        )

    def notes(self, classes: Sequence[Label]) -> list[Note]:
        """Say what was dropped, given the classes that are left. None may have vanished."""
        if vanished := self._dropped_classes.difference(classes):
            raise InvalidError(
                "class_dropped",
                f"Every row of class {listing(sorted(vanished))} has a gap ({self._worst()}), so "
                'dropping them would lose the class. Fill the gaps, or "ignore" those columns.',
            )
        if not self.n_kept:
            cause = f"a gap ({self._worst()})" if self.n_dropped else "a weight of 0"
            raise InvalidError(
                "no_rows", f"No row is left: each has {cause}. Send some that count."
            )
        if not self.n_dropped:
            return []
        message = f"Dropped {counted(self.n_dropped, 'row')} with gaps ({self._worst()})"
        if self._first_dropped:
            more = ", ..." * (self.n_dropped > len(self._first_dropped))
            message += f": {', '.join(self._first_dropped)}{more}"
        return [Note("dropped_rows", message if message.endswith(".") else f"{message}.")]

    def _worst(self) -> str:
        return ", ".join(f"{n:,} in {quote(name)}" for name, n in self._by_column.most_common(5))


def accumulate(
    batches: Iterable[Batch],
    variants: Sequence[Variant],
    limits: Limits,
    reservoir: Reservoir | None = None,
    spare: ScatterLevel = ScatterLevel.VARIANCES,
) -> Statistics | None:
    """Statistics for the first of `variants` that stays within the limits; None without rows.

    They have the `spare` level too while that is small. `reservoir` is offered every row.
    """
    total: Statistics | None = None
    for batch in _worth_merging(batches):
        labels = batch.labels
        n_classes = len({*batch.classes, *(total.classes if total else ())})
        shape = n_classes, len(batch.features)
        variant = next((v for v in variants if fits_limits(limits, v, *shape)), variants[-1])
        check_size(limits, variant, *shape)
        part = Statistics.of_rows(
            batch.features,
            labels.distinct,
            kept_level(limits, variant, spare, *shape),
            batch.values,
            labels.codes,
            batch.weights,
        )
        total = part if total is None else total.merged(part)
        if reservoir:
            reservoir.add(batch, total)
    return total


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
