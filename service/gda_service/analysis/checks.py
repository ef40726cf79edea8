"""What a model or a result must have for a question to be answered."""

import numpy as np

from gda_service.core.model import Model
from gda_service.core.types import Floats
from gda_service.errors import InvalidError, listing, quote
from gda_service.tables.names import require_columns


def used_columns(model: Model, names: list[str], option: str) -> list[int]:
    """Where the named features are among those that the model uses."""
    positions = require_columns(
        names, model.features, f'the model, which "{option}" names', (option,)
    )
    if ignored := [model.features[j] for j in positions if j in model.ignored]:
        raise InvalidError(
            "ignored_feature",
            f"The model ignores {listing(ignored)}, so it has no distribution; its notes say why. "
            f"Choose among {listing(model.used_features) or 'none'}.",
        )
    columns: list[int] = model.used.searchsorted(positions).tolist()
    return columns


def require_two_classes(model: Model, reason: str) -> None:
    if len(model.classes) < 2:
        raise InvalidError(
            "needs_two_classes",
            f"{reason}, and this model has only {quote(model.classes[0])}. To see how ordinary a "
            'row is, include "typicality" in /posterior.',
        )


def check_finite(*arrays: Floats) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise InvalidError(
            "out_of_range", "The result is beyond double precision. Check the values' units."
        )
