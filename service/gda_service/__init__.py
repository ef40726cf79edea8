"""Fit, store and serve Gaussian Discriminant Analysis classifiers."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gda_service.prediction.predictor import Predictor

__version__ = "0.1.0"


def load(path: str | PathLike[str]) -> Predictor:
    """An exported model, with `predict(rows)`, `predict_proba(rows)`, `classes` and `features`."""
    # Imported late: the server must choose its BLAS threads before NumPy is loaded.
    from gda_service.budget import Budget
    from gda_service.settings import Limits
    from gda_service.store.model_file import read_model

    with Path(path).open("rb") as file:
        return read_model(file, Budget(Limits.unbounded())).predictor
