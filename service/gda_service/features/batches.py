"""Labelled rows as features. Each batch is encoded by the levels and gaps that it has itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gda_service.core.basis import Basis, Expander, PartName
from gda_service.core.encoding import MOST_LEVELS, Column, Encoding, level_key
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Bools, Floats, Ints, Label
from gda_service.features.encoder import Encoder
from gda_service.features.levels import category, commonest
from gda_service.features.recoding import Recoding, common_encoding
from gda_service.settings import Limits
from gda_service.tables.labels import Labels
from gda_service.tables.names import default_names
from gda_service.tables.table import CELLS_AT_ONCE, Table


@dataclass(frozen=True)
class Batch:
    """Its weights are positive, and its values have no NaN."""

    encoding: Encoding
    values: Floats
    labels: Labels
    weights: Floats | None
    groups: list[object] | None = None

    @property
    def classes(self) -> list[Label]:
        return self.labels.present

    @classmethod
    def joined(cls, batches: Sequence[Batch], encoding: Encoding | None = None) -> Batch:
        """`encoding` is the first one's, unless given."""
        encoding = encoding or batches[0].encoding
        parts = [
            each.values
            if each.encoding.columns == encoding.columns
            else Recoding(each.encoding, encoding).rows(each.values)
            for each in batches
        ]
        if len(batches) == 1:
            return replace(batches[0], encoding=encoding, values=parts[0])
        classes = list(dict.fromkeys(label for batch in batches for label in batch.classes))
        weights = [batch.weights for batch in batches if batch.weights is not None]
        return cls(
            encoding,
            np.concatenate(parts),
            Labels(classes, np.concatenate([batch.labels.codes_in(classes) for batch in batches])),
            np.concatenate(weights) if weights else None,
            [group for batch in batches for group in batch.groups or ()] or None,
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

    def statistics(self, level: ScatterLevel, basis: Basis | None = None) -> Statistics:
        rows = self.values, self.labels.codes, self.weights
        statistics = Statistics.of_rows(self.encoding, self.labels.distinct, level, *rows)
        return replace(statistics, basis=basis, parts=self._parts(basis)) if basis else statistics

    def _parts(self, basis: Basis) -> dict[PartName, Statistics]:
        expander, totals = Expander(basis, self.encoding), dict[PartName, Statistics]()
        step = CELLS_AT_ONCE // (len(basis.centre) + len(basis.phases))
        for at in (slice(start, start + step) for start in range(0, len(self.values), step)):
            labelled = self.labels.codes[at], None if self.weights is None else self.weights[at]
            for name, features in expander.parts(expander.linear(self.values[at])).items():
                encoding = Encoding.of_numbers(default_names(len(features)))
                part = Statistics.of_rows(
                    encoding, self.labels.distinct, ScatterLevel.POOLED, features.T, *labelled
                )
                totals[name] = totals[name].merged(part) if name in totals else part
        # Each piece adds its new classes last.
        return {name: total.with_classes(self.classes) for name, total in totals.items()}


def encoding_of_all(batches: Sequence[Batch]) -> Encoding:
    if not any(batch.encoding.has_indicators for batch in batches):
        return batches[0].encoding
    return common_encoding([batch.statistics(ScatterLevel.VARIANCES) for batch in batches])


def batches_of(table: Table, limits: Limits, earlier: Encoding | None = None) -> Iterator[Batch]:
    """`earlier` has the levels that earlier rows kept, which are never pooled here."""
    encoding = table.encoding
    if table.has_gaps or encoding.has_indicators:
        table = replace(table, values=table.values.copy())
        encoding = _learnt(table, earlier or encoding)
        n_features = sum(column.n_features for column in encoding.columns)
        limits.check("max_features", n_features, "features, counting each level", "Send fewer.")
    encoder = Encoder(encoding)
    for piece in table.pieces(len(encoding.features)):
        assert piece.labels is not None
        yield Batch(
            encoding, encoder.encode(piece.values), piece.labels, piece.weights, piece.groups
        )


def _learnt(table: Table, earlier: Encoding) -> Encoding:
    """The table's codes are changed, in place, to suit it."""
    encoding, gaps = table.encoding, np.isnan(table.values)
    starts = encoding.cell_starts
    has_gaps = np.logical_or.reduceat(gaps.any(axis=0), starts[:-1])
    columns = list(encoding.columns)
    for j, column in enumerate(columns):
        if not column.size:
            columns[j] = _category(table, j, earlier.columns[j])
        elif has_gaps[j] or column.has_gaps:
            at = slice(starts[j], starts[j + 1])
            fill = _mean(table.values[:, at][~gaps[:, at].any(axis=1)])
            columns[j] = replace(column, has_gaps=bool(has_gaps[j]), fill=fill * bool(has_gaps[j]))
    return replace(encoding, columns=tuple(columns))


@np.errstate(over="ignore", invalid="ignore")
def _mean(rows: Floats) -> tuple[float, ...]:
    """Exact for a constant column."""
    mean = rows[0] + (rows - rows[0]).mean(axis=0) if len(rows) else np.zeros(rows.shape[1])
    return tuple(np.nan_to_num(mean).tolist())


def _category(table: Table, j: int, earlier: Column) -> Column:
    known, cells = table.encoding.columns[j], table.values[:, table.encoding.cell_starts[j]]
    levels = [*known.levels, *table.new_levels.get(j, ())]
    rows = np.flatnonzero(~np.isnan(cells))
    codes: Ints = cells[rows].astype(np.intp)
    weights = np.bincount(
        codes, None if table.weights is None else table.weights[rows], len(levels)
    )
    kept = present = {level_key(levels[k]): k for k in np.flatnonzero(weights).tolist()}
    if len(present) > MOST_LEVELS:
        keys = commonest(dict(zip(present, weights[weights > 0].tolist(), strict=True)))
        keys += present.keys() & {*known.codes_by_key, *earlier.codes_by_key}
        kept = {key: present[key] for key in keys}
    column = category(
        (levels[k] for k in kept.values()), len(kept) < len(present), len(rows) < len(cells)
    )
    new_codes = np.full(len(levels), len(kept))
    new_codes[list(kept.values())] = [column.codes_by_key[key] for key in kept]
    cells[rows] = new_codes[codes]
    return column
