"""Labelled rows that count: those with no weight of 0, and no gap that `missing` rules out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gda_service.core.types import Bools, Label, Note
from gda_service.errors import InvalidError, counted, listing, quote
from gda_service.tables.labels import MISSING
from gda_service.tables.table import Table

_NAMED_ROWS = 5
_DROP_THEM = 'Fill them in, or set "unlabelled" to "drop" to leave those rows out.'


@dataclass
class GapFilter:
    """Applies the `missing` option to labelled rows, and remembers what it dropped."""

    missing: str
    remedy: str = 'Fill them in, or set "missing" to "drop" to leave those rows out.'
    n_kept: int = 0
    n_dropped: int = 0
    _by_column: Counter[str] = field(default_factory=Counter)
    _dropped_classes: set[Label] = field(default_factory=set)
    _first_dropped: list[str] = field(default_factory=list)

    def complete(
        self, tables: Iterable[Table], *, drops_unlabelled: bool, as_learned: bool = False
    ) -> Iterator[Table]:
        """`as_learned` lets pass the gaps in columns that had some in training."""
        for table in tables:
            assert table.labels is not None
            labels, weights = table.labels, table.weights
            if weights is None and not table.has_gaps and labels.codes.min() != MISSING:
                self.n_kept += len(table)
                yield table
                continue
            # A row of weight 0 is no row, so whatever it lacks does not matter.
            keep = np.ones(len(table), dtype=bool) if weights is None else weights != 0
            unweighted = np.zeros(len(table), dtype=bool) if weights is None else np.isnan(weights)
            unlabelled = labels.codes == MISSING
            if table.has_gaps or (unlabelled | unweighted).any():
                unmeasured = table.unlearned_gaps() if as_learned else np.isnan(table.values)
                unmeasured &= self.missing in ("error", "drop")
                gaps = np.column_stack([unmeasured, unlabelled, unweighted])
                gaps &= keep[:, None]
                columns = [*table.features, *table.role_names]
                if self.missing != "drop":
                    self._refuse(table, gaps, columns, drops_unlabelled)
                dropped = gaps.any(axis=1)
                self.n_dropped += int(dropped.sum())
                # A feature may share its name with the label or the weight.
                n_cells = len(table.features)
                starts = [*table.encoding.cell_starts.tolist(), n_cells + 1]
                by_column = np.logical_or.reduceat(gaps, starts, axis=1).sum(axis=0)
                for start, n_rows in zip(starts, by_column.tolist(), strict=True):
                    if n_rows:
                        self._by_column[columns[start]] += n_rows
                first = np.flatnonzero(dropped)[: _NAMED_ROWS - len(self._first_dropped)]
                self._first_dropped += [table.place(row).text for row in first.tolist()]
                codes = np.unique(labels.codes[dropped & ~unlabelled]).tolist()
                self._dropped_classes.update(labels.distinct[code] for code in codes)
                keep &= ~dropped
            self.n_kept += int(keep.sum())
            if keep.any():
                yield table if keep.all() else table.rows(np.flatnonzero(keep))

    def _refuse(
        self, table: Table, gaps: Bools, columns: Sequence[str], drops_unlabelled: bool
    ) -> None:
        """The last two of the `columns` are the label and the weight."""
        if drops_unlabelled:
            gaps, columns = gaps[:, :-2], columns[:-2]
        if gaps.any():
            lacks_features = gaps[:, : len(table.features)].any()
            raise table.gap_error(gaps, columns, self.remedy if lacks_features else _DROP_THEM)

    def merged(self, other: GapFilter) -> GapFilter:
        """As if one had seen the rows of both."""
        return replace(
            self,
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
