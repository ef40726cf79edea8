"""Reads format 1: a `Description` as JSON, which fixes every shape, and blobs with no checksum.

With U used features, I ignored ones and D = U + I:

    parameters = means (K, U), covariance (G, ...), distance law (G, 3) if regularised
    statistics = means (K, I), squares (K, D), scatter (0, 1 or K, D, D)
"""

import math
from collections.abc import Sequence

import numpy as np
import orjson

from gda_service.core.distance_law import LAW_TERMS
from gda_service.core.statistics import ScatterLevel
from gda_service.core.types import Floats
from gda_service.core.variants import VARIANTS
from gda_service.features.documents import plain_column
from gda_service.schemas.summary import Description
from gda_service.store.arrays import DOUBLE, Arrays


def description_of(text: str) -> Description:
    """Every column was a number."""
    fields = orjson.loads(text)
    columns = list(map(plain_column, fields["features"]))
    return Description.model_validate(fields | {"columns": columns})


def decode(
    description: Description, parameters: bytes, statistics: bytes | None
) -> tuple[ScatterLevel | None, Arrays, Arrays | None]:
    """The level of its statistics, and both blobs' arrays by their names in the present format."""
    variant, n_classes = VARIANTS[description.gaussian_variant], len(description.classes)
    n_features, n_ignored = len(description.features), len(description.ignored_features)
    n_used = n_features - n_ignored
    stack = variant.n_covariances(n_classes), *variant.structure.shape(n_used)
    means, covariance, law = _split(parameters, [(n_classes, n_used), stack, (-1, LAW_TERMS)])
    ignored = set(description.ignored_features)
    used = np.flatnonzero([name not in ignored for name in description.features]).astype(DOUBLE)
    arrays = {"used": used, "means": means, "covariance": covariance} | (
        {"distance_law": law} if len(law) else {}
    )
    if statistics is None:
        return None, arrays, None
    scatter = variant.level.matrices(n_classes), n_features, n_features
    parts = _split(statistics, [(n_classes, n_ignored), (n_classes, n_features), scatter])
    sums = dict(zip(("other_means", "squares", "scatter"), parts, strict=True))
    # Rows were not counted apart from their weights.
    arrays["sizes"] = sums["n_rows"] = np.array(description.counts, dtype=np.float64)
    return variant.level, arrays, sums


def _split(blob: bytes, shapes: Sequence[Sequence[int]]) -> list[Floats]:
    """Consecutive arrays. The last shape may have a -1."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(np.frombuffer(blob, DOUBLE), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
