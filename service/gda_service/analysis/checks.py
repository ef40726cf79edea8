"""What a model or a result must have for a question to be answered."""

import numpy as np

from gda_service.core.encoding import Column
from gda_service.core.model import Model
from gda_service.core.types import Floats
from gda_service.errors import ConflictError, InvalidError, listing, quote
from gda_service.prediction.predictor import Predictor
from gda_service.tables.names import find_columns, require_columns


def used_columns(model: Model, names: list[str], option: str) -> list[int]:
    """Where the named numbers are among those that the model uses."""
    encoding, where = model.encoding, f'the model, which "{option}" names'
    for j in find_columns(names, encoding.names):
        if j is not None:
            _require_number(encoding.names[j], encoding.columns[j], option)
    numbers = [model.features[j] for j in encoding.numbers]
    positions = encoding.numbers[require_columns(names, numbers, where, (option,))]
    if ignored := [model.features[j] for j in positions if j in model.ignored]:
        in_use = (model.features[j] for j in np.intersect1d(model.used, encoding.numbers))
        raise InvalidError(
            "ignored_feature",
            f"The model ignores {listing(ignored)}, so it has no distribution; its notes say why. "
            f"Choose among {listing(in_use) or 'none'}.",
        )
    columns: list[int] = model.used.searchsorted(positions).tolist()
    return columns


def _require_number(name: str, column: Column, option: str) -> None:
    if column.kind != "number":
        remedy = f"one of its numbers, such as {quote(name + '[0]')}" if column.size else "it alone"
        detail = f'{quote(name)} is a {column.kind}. In "{option}", name {remedy}.'
        raise InvalidError("not_a_number", detail)


def named_category(model: Model, names: list[str]) -> int | None:
    """The position of a category's column, if it is all that is named."""
    found = find_columns(names, model.encoding.names)[0] if len(names) == 1 else None
    return None if found is None or model.encoding.columns[found].size else found


def require_two_classes(model: Model, reason: str) -> None:
    if len(model.classes) < 2:
        raise InvalidError(
            "needs_two_classes",
            f"{reason}, and this model has only {quote(model.classes[0])}. To see how ordinary a "
            'row is, ask for its "typicality".',
        )


def refuse_flexible(predictor: Predictor, what: str, remedy: str) -> None:
    if predictor.description.flexible:
        raise ConflictError("flexible_model", f"A flexible model has no {what}. Use {remedy}.")


def check_finite(*arrays: Floats) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise InvalidError(
            "out_of_range", "The result is beyond double precision. Check the values' units."
        )
