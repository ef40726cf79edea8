"""Statistics and parameters to and from their JSON documents, with every check on the way in."""

from collections.abc import Collection
from typing import Any

import numpy as np

from gda_service.core.basis import PartName
from gda_service.core.encoding import Encoding
from gda_service.core.linalg import diagonals, eigenvalues_exceed
from gda_service.core.statistics import (
    ScatterLevel,
    Statistics,
    squared_weights_for,
    whole_where_possible,
)
from gda_service.core.structures import SMALLEST_VARIANCE
from gda_service.core.types import Bools, Floats
from gda_service.errors import Cause, InvalidError, listing
from gda_service.features.documents import columns_document, encoding_from, gap_counts
from gda_service.learning.flexible.documents import basis_from, part_names, with_expansion
from gda_service.learning.tuning import UNTUNED, Tuning
from gda_service.prediction.calibration import calibration_document
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.fitting import ModelOptions
from gda_service.schemas.flexible import Expansion
from gda_service.schemas.merging import StatisticsDocument
from gda_service.settings import Limits
from gda_service.tables.labels import distinct_labels
from gda_service.tables.names import feature_names

_KINDS = {
    ScatterLevel.PER_CLASS: "per_class",
    ScatterLevel.POOLED: "pooled",
    ScatterLevel.VARIANCES: "diagonal",
}
_LEVELS = {kind: level for level, kind in _KINDS.items()}
# Other tools' covariances are symmetric only to single precision.
_ASYMMETRY = 1e-6
_ROUNDING_IN_AN_EIGENVALUE = 5e-12
_ROUNDING_IN_A_SHARE = 1e-6


def parameters_document(predictor: Predictor, include: Collection[str] = ()) -> dict[str, Any]:
    """Holds NumPy arrays, for orjson to write."""
    model, encoding = predictor.model, predictor.encoding
    stacks = {"covariance": model.covariance}
    if "log_determinant" in include:
        stacks["log_determinant"] = model.factor.log_determinants
    if "precision" in include:
        stacks["precision"] = model.factor.precision() if len(model.used) else model.covariance
    document = {
        "variant": model.variant.name,
        "features": encoding.names,
        "ignored_features": model.ignored_columns,
        "classes": model.classes,
        "priors": model.priors,
        "means": model.means,
    } | {name: stack[0] if model.variant.shared else stack for name, stack in stacks.items()}
    if calibration := calibration_document(model.calibration, model.classes):
        document["calibration"] = calibration.model_dump()
    if encoding.na_values is not None:
        document["na_values"] = encoding.na_values
    if not encoding.is_plain:
        columns = [column.model_dump() for column in predictor.description.columns]
        document |= {"columns": columns, "terms": model.used_features}
    if (frequencies := model.frequencies) is not None:
        slices = encoding.outcomes.slices()
        document["frequencies"] = {encoding.names[j]: frequencies[:, at] for j, at in slices}
    return document


def statistics_document(
    statistics: Statistics, options: ModelOptions, tuning: Tuning = UNTUNED
) -> dict[str, Any]:
    """Holds NumPy arrays, for orjson to write."""
    arrays = {"scatter": statistics.scatter if len(statistics.scatter) else statistics.squares}
    if statistics.level is ScatterLevel.POOLED:
        arrays = {"scatter": statistics.scatter[0], "class_diagonals": statistics.squares}
    document = {
        "format_version": 1,
        "features": statistics.encoding.names,
        "classes": statistics.classes,
        "counts": whole_where_possible(statistics.counts),
        "means": statistics.means,
        "kind": _KINDS[statistics.level],
        **arrays,
        "options": options.model_dump(),
    }
    if (statistics.n_rows != statistics.counts).any():
        document["n_rows"] = whole_where_possible(statistics.n_rows)
    if statistics.squared_weights:
        document["effective_rows"] = statistics.effective_size
    if statistics.is_decayed:
        document["is_decayed"] = True
    encoding = statistics.encoding
    if encoding.left_out or not encoding.is_plain:
        document["columns"] = columns_document(encoding, gap_counts(statistics))
    if encoding.na_values is not None:
        document["na_values"] = encoding.na_values
    if basis := statistics.basis:
        parts = {
            name: {"means": part.means, "class_diagonals": part.squares, "scatter": part.scatter[0]}
            for name, part in statistics.parts.items()
        }
        flat = {name: array.ravel() for name, array in basis.arrays.items()}
        document["expansion"] = {"basis": flat, "parts": parts}
    return document | tuning.fields()


def statistics_from(document: StatisticsDocument, limits: Limits) -> Statistics:
    encoding = encoding_from(feature_names(document.features), document.columns, document.na_values)
    classes = distinct_labels(document.classes, "classes")
    if not encoding.names:
        raise bad_document("features", "is empty")
    level = _LEVELS[document.kind]
    n_classes, n_features = per_class = len(classes), int(encoding.starts[-1])
    limits.check(
        "max_full_features" if level else "max_features", n_features, "features", "Send fewer."
    )
    counts = shaped(document.counts, (n_classes,), "counts")
    n_rows = counts if document.n_rows is None else shaped(document.n_rows, (n_classes,), "n_rows")
    means = shaped(document.means, per_class, "means")
    if level is ScatterLevel.VARIANCES:
        squares = shaped(document.scatter, per_class, "scatter")
        scatter = np.empty((0, n_features, n_features))
    elif level is ScatterLevel.POOLED:
        squares = shaped(document.class_diagonals, per_class, "class_diagonals")
        scatter = shaped(document.scatter, (n_features, n_features), "scatter")[None]
    else:
        scatter = shaped(document.scatter, (*per_class, n_features), "scatter")
        squares = diagonals(scatter).copy()
    arrays = counts, n_rows, means, squares, scatter
    squared = squared_weights_for(counts, document.effective_rows)
    statistics = Statistics(
        encoding, classes, level, *arrays, is_decayed=document.is_decayed, squared_weights=squared
    )
    if names := part_names(document.flexible):
        statistics = _with_parts(statistics, names, document.expansion, limits)
    check_statistics(statistics)
    for each in (statistics, *statistics.parts.values()):
        each.scatter[...] = symmetrised(each.scatter)
    return statistics


def _with_parts(
    statistics: Statistics, names: tuple[PartName, ...], given: Expansion | None, limits: Limits
) -> Statistics:
    if given is None or given.parts.keys() != set(names):
        raise bad_document("expansion", f"must have the parts {listing(names)}")
    flat = {name: np.array(values, dtype=np.float64) for name, values in given.basis.items()}
    basis, arrays = basis_from(flat, names, statistics.encoding), {}
    for name, size in basis.sizes.items():
        limits.check("max_full_features", size, "features", "Send fewer.")
        part, by_class = given.parts[name], (len(statistics.classes), size)
        arrays[name] = {
            "means": shaped(part.means, by_class, "expansion"),
            "squares": shaped(part.class_diagonals, by_class, "expansion"),
            "scatter": shaped(part.scatter, (size, size), "expansion")[None],
        }
    return with_expansion(statistics, basis, arrays)


def check_statistics(statistics: Statistics) -> None:
    """Refuse numbers that no rows could have given."""
    for field, sums in (("counts", statistics.counts), ("n_rows", statistics.n_rows)):
        if not ((sums >= 1e-100) & (sums <= 1e30)).all():
            raise bad_document(field, "must lie between 1e-100 and 1e30")
    if (statistics.squares < 0).any():
        raise bad_document("scatter", "has a negative sum of squares")
    statistics.check_range()
    if statistics.encoding.has_indicators:
        check_shares(
            statistics.encoding.outcomes.of(statistics.means), statistics.encoding, "means"
        )
    if len(statistics.scatter):
        _check_scatter(statistics)
    for part in statistics.parts.values():
        check_statistics(part)


def check_shares(shares: Floats, encoding: Encoding, field: str) -> None:
    """(K, M): of each column's outcomes in each class."""
    if (
        shares.min() < -_ROUNDING_IN_A_SHARE
        or shares.max() > 1 + _ROUNDING_IN_A_SHARE
        or not np.allclose(
            np.add.reduceat(shares, encoding.outcomes.starts, axis=1),
            1,
            rtol=0,
            atol=_ROUNDING_IN_A_SHARE,
        )
    ):
        raise bad_document(field, "must give each column's levels and gaps shares that add up to 1")


def shaped(values: object, shape: tuple[int, ...], field: str, whose: str = "") -> Floats:
    """An array of exactly that shape."""
    try:
        array = np.array(values, dtype=np.float64)
    except ValueError:
        found = "is ragged"
    else:
        # JSON cannot show the later axes of an empty array.
        if values is not None and array.shape in (shape, shape[: (*shape, 0).index(0) + 1]):
            return array.reshape(shape)
        found = "is absent" if values is None else f"is {_spell(array.shape)}"
    raise bad_document(
        field, f"{whose}{found}, but the classes and features call for {_spell(shape)}"
    )


def asymmetric(matrices: Floats) -> Bools:
    """Which matrices of a stack, whose diagonals are not negative, are not symmetric."""
    deviations = np.sqrt(diagonals(matrices))
    allowed = _ASYMMETRY * deviations[:, :, None] * deviations[:, None, :]
    return np.asarray((np.abs(matrices - matrices.mT) > allowed).any(axis=(1, 2)))


def symmetrised(matrices: Floats) -> Floats:
    return (matrices + matrices.mT) / 2


def bad_document(field: str, fault: str) -> InvalidError:
    return InvalidError(
        "invalid_document", f'"{field}" {fault}. Correct the document.', [Cause((field,), fault)]
    )


def _check_scatter(statistics: Statistics) -> None:
    scatter = statistics.scatter
    squares = diagonals(scatter)
    if not np.allclose(squares.sum(axis=0), statistics.squares.sum(axis=0), rtol=1e-6, atol=0):
        raise bad_document("class_diagonals", 'does not add up to the diagonal of "scatter"')
    with np.errstate(over="ignore", invalid="ignore"):
        if asymmetric(scatter).any():
            raise bad_document("scatter", "is not symmetric")
        deviations = np.sqrt(np.maximum(squares, SMALLEST_VARIANCE))
        correlations = symmetrised(scatter) / deviations[:, :, None] / deviations[:, None, :]
    if not eigenvalues_exceed(correlations, -_ROUNDING_IN_AN_EIGENVALUE).all():
        raise bad_document("scatter", "has a negative eigenvalue, which no rows could give")


def _spell(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) + " numbers" if shape else "one number"
