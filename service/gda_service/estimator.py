"""A scikit-learn classifier that fits and scores in this process, with the service's own library.

It needs the `sklearn` extra.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from gda_service.budget import Budget
from gda_service.core.types import Floats
from gda_service.errors import GdaError
from gda_service.learning.fit import fit
from gda_service.learning.trained import Trained
from gda_service.learning.update import update
from gda_service.prediction.outputs import Predictions
from gda_service.schemas.fitting import FitOptions, UpdateOptions
from gda_service.schemas.scoring import ScoringOptions
from gda_service.settings import Limits
from gda_service.store.codec import Stored
from gda_service.store.model_file import file_pieces
from gda_service.tables.in_memory import dataset_of, options_of
from gda_service.tables.labels import clean_label


class GDAClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gaussian discriminant analysis. The parameters are the service's fit options.

    `None` leaves an option at the service's default. A data frame may have text, gaps and columns
    of vectors. NaN is scored as learned, or else on the row's other features, unless
    `missing="error"`.

    After fitting, `classes_` are the sorted labels, and `summary_` describes the model as the
    service would, with the variant that was chosen and any notes.
    """

    classes_: NDArray[Any]
    _trained: Trained
    _columns: NDArray[np.intp]  # of each of the model's classes, in `classes_`

    def __init__(
        self,
        variant: str | None = None,
        *,
        estimator: str | None = None,
        priors: str | dict[Any, float] | Sequence[float] | None = None,
        classes: list[Any] | None = None,
        pooling: float | None = None,
        shrinkage: float | str | None = None,
        singular: str | None = None,
        missing: str | None = None,
        categorical: list[str] | None = None,
        na_values: list[Any] | None = None,
        calibrate: bool | None = None,
        threshold: dict[Any, float] | None = None,
        costs: dict[Any, dict[Any, float]] | None = None,
        novelty: float | None = None,
    ) -> None:
        self.variant = variant
        self.estimator = estimator
        self.priors = priors
        self.classes = classes
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.singular = singular
        self.missing = missing
        self.categorical = categorical
        self.na_values = na_values
        self.calibrate = calibrate
        self.threshold = threshold
        self.costs = costs
        self.novelty = novelty

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` counts copies of each row."""
        return self._learn(X, y, sample_weight, None, base=None)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows, exactly. The first call chooses whatever the options leave open.

        New labels are welcome in any call. `classes` gives columns to labels that have no rows yet.
        """
        return self._learn(X, y, sample_weight, classes, getattr(self, "_trained", None))

    def predict(self, X: Any) -> NDArray[Any]:
        positions = self._classify(X).positions
        labels: NDArray[Any] = self.classes_[self._columns[positions]]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        return self._by_class(X, "probabilities", absent=0)

    def predict_log_proba(self, X: Any) -> Floats:
        """Exact, however small the probability."""
        return self._by_class(X, "log_probabilities", absent=-np.inf)

    def score_samples(self, X: Any) -> Floats:
        """Each row's typicality. Near 0, it resembles nothing that the model has seen."""
        return np.asarray(self._classify(X, "typicality").outputs["typicality"])

    def export(self, path: str | PathLike[str]) -> None:
        """Write the model to a file, for a server's `import` or for `gda_service.load`."""
        check_is_fitted(self)
        with Path(path).open("wb") as file:
            file.writelines(file_pieces(Stored.of(self._trained)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def _learn(
        self, X: Any, y: Any, weights: Any, declared: ArrayLike | None, base: Trained | None
    ) -> Self:
        # Should a new fit fail, the old model must not answer for the new columns.
        if base is None and hasattr(self, "_trained"):
            del self._trained
        names = list(map(str, X.columns)) if hasattr(X, "columns") else None
        if _is_table(X):
            validate_data(self, X, y, reset=base is None, skip_check_array=True)
            y, names = column_or_1d(y, warn=True), None
            check_consistent_length(X, y)
        else:
            X, y = validate_data(self, X, y, reset=base is None, **self._array_rules(X))
        check_classification_targets(y)
        known = [self.classes_] if base else []
        classes = unique_labels(y, *known, *([] if declared is None else [declared]))
        weights = _weights(weights, len(y))
        has_rows = set(unique_labels(y if weights is None else y[weights != 0]).tolist())
        has_rows.update(self.classes_[self._columns].tolist() if base else ())
        given = self._options(classes.tolist(), has_rows) | {"weights": weights}
        budget = Budget(limits := Limits.of_models())
        with _as_value_errors():
            if base is None:
                options = options_of(FitOptions, given | {"features": names})
                trained = fit(dataset_of(X, options, limits, y), options, budget)
            else:
                kept = {name: given[name] for name in given.keys() & UpdateOptions.model_fields}
                added = options_of(UpdateOptions, kept)
                trained = update(
                    base,
                    dataset_of(X if _is_table(X) else self._in_model_columns(X), added, limits, y),
                    added,
                    budget,
                )
            column_of = {clean_label(label): k for k, label in enumerate(classes.tolist())}
        if len(column_of) < len(classes):
            raise ValueError(
                "Some labels differ only in spacing or accents' encoding. Spell them alike."
            )
        self._columns = np.array([column_of[label] for label in trained.predictor.classes])
        self._trained, self.classes_ = trained, classes
        self.summary_ = trained.predictor.description
        return self

    def _options(self, classes: list[Any], has_rows: set[Any]) -> dict[str, Any]:
        """The parameters, without the labels that are declared but have no rows yet."""
        options: dict[str, Any] = self.get_params(deep=False)
        absent, priors = set(classes) - has_rows, self.priors
        if priors is not None and not isinstance(priors, str):
            if not isinstance(priors, Mapping) and len(priors) != len(classes):
                raise ValueError(f"priors must have one number for each of {len(classes)} classes.")
            pairs = (
                priors.items() if isinstance(priors, Mapping) else zip(classes, priors, strict=True)
            )
            options["priors"] = {label: prior for label, prior in pairs if label not in absent}
        if self.classes is not None:
            options["classes"] = [label for label in self.classes if label not in absent]
        return options

    def _classify(self, X: Any, *outputs: str) -> Predictions:
        check_is_fitted(self)
        if _is_table(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        else:
            X = self._in_model_columns(validate_data(self, X, reset=False, **self._array_rules(X)))
        options = ScoringOptions(missing="error" if self.missing == "error" else "marginalize")
        budget = Budget(limits := Limits.unbounded())
        with _as_value_errors():
            return self._trained.predictor.classify(
                dataset_of(X, options, limits), options, outputs, budget
            )

    def _by_class(self, X: Any, output: str, absent: float) -> Floats:
        values = self._classify(X, output).outputs[output]
        matrix = np.full((len(values), len(self.classes_)), float(absent))
        matrix[:, self._columns] = values
        return matrix

    def _array_rules(self, X: Any) -> dict[str, Any]:
        if _has_text(X):
            return {"dtype": object, "ensure_all_finite": False}
        return {"dtype": np.float64, "ensure_all_finite": self.missing == "error" or "allow-nan"}

    def _in_model_columns(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array has all the columns of the frame that was fitted, even those left out."""
        left_out = [column.position for column in self._trained.predictor.encoding.left_out]
        return (
            np.delete(array, [j for j in left_out if j < array.shape[1]], 1) if left_out else array
        )


def _is_table(X: Any) -> bool:
    """Whether its columns have names. scikit-learn takes any others by position."""
    names = getattr(
        X, "column_names" if hasattr(X, "schema") and hasattr(X, "num_rows") else "columns", ()
    )
    return len(names) > 0 and all(isinstance(name, str) for name in names)


def _has_text(X: Any) -> bool:
    if isinstance(X, np.ndarray) and X.dtype.kind != "O":
        return bool(X.dtype.kind == "U")
    is_plain = isinstance(X, np.ndarray | list) or hasattr(X, "columns")
    return is_plain and str in map(type, np.asarray(X, dtype=object).flat)


def _weights(given: Any, n_rows: int) -> Floats | None:
    if given is None:
        return None
    weights = np.asarray(given, np.float64)
    if not weights.any():
        raise ValueError("Every sample weight is zero. Give some rows a positive weight.")
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight must have one number for each of {n_rows:,} rows.")
    return np.broadcast_to(weights, n_rows)


@contextmanager
def _as_value_errors() -> Iterator[None]:
    """scikit-learn's tools expect those."""
    try:
        yield
    except GdaError as error:
        raise ValueError(error.detail) from error
