"""A calibration between its document, which names classes, and a model's order of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from gda_service.core.calibration import Calibration
from gda_service.core.types import Floats, Label
from gda_service.schemas import calibration as schemas
from gda_service.tables.labels import label_text


def calibration_from(
    document: schemas.Calibration | None, classes: Sequence[Label]
) -> Calibration | None:
    """Classes may have come and gone since it was made."""
    if document is None:
        return None
    return Calibration(document.scale, offsets_of(document.offsets, classes))


def offsets_of(by_label: Mapping[str, float], classes: Sequence[Label]) -> Floats:
    return np.array([by_label.get(label_text(label), 0.0) for label in classes])


def calibration_document(
    calibration: Calibration | None, classes: Sequence[Label]
) -> schemas.Calibration | None:
    if calibration is None:
        return None
    offsets = dict(zip(map(label_text, classes), calibration.offsets.tolist(), strict=True))
    return schemas.Calibration(scale=calibration.scale, offsets=offsets)
