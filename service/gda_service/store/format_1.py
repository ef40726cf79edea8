"""Reads format 1, whose blobs are bare doubles. The description fixes every shape.

With U used features, I ignored ones and D = U + I:

    parameters = means (K, U), covariance (G, ...), spread of new rows (G, 3) if regularised
    statistics = means (K, I), squares (K, D), scatter (0, 1 or K, D, D)
"""

import numpy as np

from gda_service.core.distance_law import LAW_TERMS
from gda_service.core.types import Floats
from gda_service.core.variants import VARIANTS
from gda_service.schemas.summary import Description
from gda_service.store.arrays import split


def parameters(description: Description, blob: bytes) -> dict[str, Floats]:
    """By their names in the present format."""
    variant, n_classes = VARIANTS[description.variant], len(description.classes)
    n_used = len(description.features) - len(description.ignored_features)
    stack = variant.n_covariances(n_classes), *variant.structure.shape(n_used)
    means, covariance, law = split(blob, [(n_classes, n_used), stack, (-1, LAW_TERMS)])
    arrays = {"means": means, "covariance": covariance, "level": np.array(float(variant.level))}
    if len(law):
        arrays["distance_law"] = law
    if description.counts:
        arrays["sizes"] = np.array(description.counts, dtype=np.float64)
    return arrays


def statistics(description: Description, blob: bytes) -> dict[str, Floats]:
    """By their names in the present format. Rows were not counted apart from their weights."""
    n_classes, n_features = len(description.classes), len(description.features)
    stack = VARIANTS[description.variant].level.matrices(n_classes), n_features, n_features
    shapes = (n_classes, len(description.ignored_features)), (n_classes, n_features), stack
    arrays = dict(zip(("ignored_means", "squares", "scatter"), split(blob, shapes), strict=True))
    return arrays | {"n_rows": np.array(description.counts, dtype=np.float64)}
