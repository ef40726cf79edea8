"""A version as plain data: a JSON description, and little-endian doubles in row-major order.

The description fixes every shape. With U used features, I ignored ones and D = U + I:

    parameters = means (K, U), covariance (G, ...), spread of new rows (G, 3) if regularised
    statistics = means (K, I), squares (K, D), scatter (0, 1 or K, D, D)

The final covariance is stored beside the statistics, so that a version answers the same even if
a later release repairs singular data differently.
"""

import math
from collections.abc import Sequence

import numpy as np

from gda_service.core.model import Model
from gda_service.core.spread import SPREAD_TERMS
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.core.variants import VARIANTS
from gda_service.errors import UnavailableError
from gda_service.schemas.summary import Description
from gda_service.versions import Draft, Version

FORMAT = 1
_DOUBLE = np.dtype("<f8")


def encode(draft: Draft) -> dict[str, object]:
    """The columns of a version's row that hold the model."""
    model, statistics = draft.model, draft.statistics
    spread = np.empty(0) if draft.spread is None else draft.spread
    return {
        "format": FORMAT,
        "description": draft.description.model_dump_json(),
        "parameters": _pack(model.means, model.covariance, spread),
        "statistics": statistics
        and _pack(statistics.means[:, model.ignored], statistics.squares, statistics.scatter),
    }


def check_format(format_version: int) -> None:
    """A replica of a newer release may be writing to the same database."""
    if format_version > FORMAT:
        raise UnavailableError(
            "newer_format",
            f"This version is stored in format {format_version}, by a newer release. Upgrade "
            "this server.",
        )


def decode(name: str, number: int, described: str, parameters: bytes) -> Version:
    description = Description.model_validate_json(described)
    variant = VARIANTS[description.variant]
    ignored = set(description.ignored_features)
    used = np.flatnonzero([name not in ignored for name in description.features])
    n_classes = len(description.classes)
    stack = variant.n_covariances(n_classes), *variant.structure.shape(len(used))
    shapes = (n_classes, len(used)), stack, (-1, SPREAD_TERMS)
    means, covariance, spread = _unpack(parameters, shapes)
    features, classes = tuple(description.features), tuple(description.classes)
    priors = np.array(description.priors)
    model = Model(variant, features, used, classes, priors, means, covariance)
    return Version(name, number, model, description, spread if len(spread) else None)


def decode_statistics(version: Version, blob: bytes) -> Statistics:
    model = version.model
    n_classes, n_features = shape = len(model.classes), len(model.features)
    detail = model.variant.detail
    stack = detail.matrices(n_classes), n_features, n_features
    means = np.empty(shape)
    means[:, model.used] = model.means
    means[:, model.ignored], squares, scatter = _unpack(
        blob, [(n_classes, len(model.ignored)), shape, stack]
    )
    counts = np.array(version.description.counts, dtype=np.float64)
    return Statistics(model.features, model.classes, detail, counts, means, squares, scatter)


def _pack(*arrays: Floats) -> memoryview:
    return np.concatenate([array.ravel() for array in arrays], dtype=_DOUBLE).data.cast("B")


def _unpack(blob: bytes, shapes: Sequence[tuple[int, ...]]) -> list[Floats]:
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(np.frombuffer(blob, _DOUBLE), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
