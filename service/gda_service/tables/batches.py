"""Labelled rows that count: those without gaps or a weight of 0."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gda_service.core.types import Bools, Floats, Ints, Label, Note
from gda_service.errors import InvalidError, counted, listing, quote
from gda_service.tables.labels import MISSING, Labels
from gda_service.tables.table import Table

_NAMED_ROWS = 5


@dataclass(frozen=True)
class Batch:
    """Labelled rows with positive weights."""

    features: tuple[str, ...]
    values: Floats
    labels: Labels
    weights: Floats | None
    groups: list[object] | None = None
    has_gaps: bool = False

    @property
    def classes(self) -> list[Label]:
        """Those that occur."""
        codes = np.flatnonzero(np.bincount(self.labels.codes)).tolist()
        return [self.labels.distinct[code] for code in codes]

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        if len(batches) == 1:
            return batches[0]
        classes = list(dict.fromkeys(label for batch in batches for label in batch.classes))
        weights = [batch.weights for batch in batches if batch.weights is not None]
        return cls(
            batches[0].features,
            np.concatenate([batch.values for batch in batches]),
            Labels(classes, np.concatenate([batch.codes_in(classes) for batch in batches])),
            np.concatenate(weights) if weights else None,
            [group for batch in batches for group in batch.groups or ()] or None,
            any(batch.has_gaps for batch in batches),
        )

    def only(self, keep: Bools) -> Batch:
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return replace(
            self,
            values=self.values[rows],
            labels=self.labels[keep],
            weights=None if self.weights is None else self.weights[rows],
            groups=self.groups and [self.groups[row] for row in rows.tolist()],
        )

    def codes_in(self, classes: Sequence[Label]) -> Ints:
        """Each row's position in `classes`, which must have all that occur."""
        position = {label: k for k, label in enumerate(classes)}
        return np.array([position.get(label, -1) for label in self.labels.distinct])[
            self.labels.codes
        ]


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

    def complete(self, tables: Iterable[Table]) -> Iterator[Batch]:
        for table in tables:
            assert table.labels is not None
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
