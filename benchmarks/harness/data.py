"""Seeded data, and request bodies made from it."""

from dataclasses import dataclass

import numpy as np
import orjson
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Dataset:
    """Rows (N x D) and their integer labels (N)."""

    rows: Matrix
    labels: NDArray[np.int64]

    def split(self, n_rows: int) -> tuple[Dataset, Dataset]:
        """The first `n_rows` rows, and the rest."""
        return (
            Dataset(self.rows[:n_rows], self.labels[:n_rows]),
            Dataset(self.rows[n_rows:], self.labels[n_rows:]),
        )

    def body(self, **options: object) -> bytes:
        """The JSON body of a fit or an update."""
        return to_json(rows=self.rows, labels=self.labels, **options)


def gaussian_classes(n_rows: int, n_features: int, n_classes: int, seed: int = 0) -> Dataset:
    """Classes with their own means and full covariances, taking turns row by row.

    They overlap in any dimension. Were they far apart, every probability would be 0 or 1, and
    a wrong model would pass the comparison with scikit-learn.
    """
    generator = np.random.default_rng(seed)
    rows = generator.standard_normal((n_rows, n_features))
    for label in range(n_classes):
        mean = generator.standard_normal(n_features) / np.sqrt(n_features)
        distortion = generator.standard_normal((n_features, n_features)) / n_features
        members = rows[label::n_classes]
        members += members @ distortion + mean
    return Dataset(rows, np.arange(n_rows) % n_classes)


def to_json(**fields: object) -> bytes:
    """A JSON object. Arrays keep all their digits, as they do in most clients."""
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
