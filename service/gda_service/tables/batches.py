"""Labelled rows, ready to be learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gda_service.core.types import Bools, Floats, Ints, Label
from gda_service.learning.validation.folds import Sample
from gda_service.tables.labels import Labels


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
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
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

    def only(self, keep: Bools) -> "Batch":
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

    def as_sample(self, classes: Sequence[Label], chances: Floats | None = None) -> Sample:
        rows = self.values, self.codes_in(classes), self.weights
        return Sample(self.features, tuple(classes), *rows, chances)
