"""Priors as a caller gives them."""

from collections.abc import Mapping, Sequence

import numpy as np

from gda_service.core.types import Floats, Label
from gda_service.errors import InvalidError
from gda_service.tables.labels import every_class


def resolve_priors(
    given: str | Mapping[str, float] | None, classes: Sequence[Label]
) -> Floats | None:
    """In class order; None leaves them to the model or its counts."""
    if given is None or isinstance(given, str):
        return np.full(len(classes), 1 / len(classes)) if given == "uniform" else None
    priors = np.empty(len(classes))
    priors[every_class(given, classes, "priors")] = list(given.values())
    return normalised(priors)


def normalised(priors: Floats) -> Floats:
    """Positive numbers, scaled to add up to 1."""
    # Those that already do are left alone, so that a model's own priors come back bit for bit.
    if priors.max() > 1 or abs(priors.sum() - 1) > 1e-13:
        priors = priors / priors.max()
        priors /= priors.sum()
    if not priors.all():
        raise InvalidError(
            "invalid_priors", "The priors are too unequal for double precision. Raise the smallest."
        )
    return priors
