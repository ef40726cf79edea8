"""A calibration between its document, which names classes, and a model's order of them."""

from collections.abc import Sequence

import numpy as np

from gda_service.core.calibration import Calibration
from gda_service.core.types import Label
from gda_service.schemas import calibration as schemas
from gda_service.tables.labels import label_text


def calibration_from(
    document: schemas.Calibration | None, classes: Sequence[Label]
) -> Calibration | None:
    """Classes may have come and gone since it was made."""
    if document is None:
        return None
    offsets = [document.offsets.get(label_text(label), 0.0) for label in classes]
    return Calibration(document.scale, np.array(offsets))


def calibration_document(
    calibration: Calibration | None, classes: Sequence[Label]
) -> schemas.Calibration | None:
    if calibration is None:
        return None
    offsets = dict(zip(map(label_text, classes), calibration.offsets.tolist(), strict=True))
    return schemas.Calibration(scale=calibration.scale, offsets=offsets)
