"""A model given by its parameters, with every check on the way in."""

import numpy as np

from gda_service.budget import Budget
from gda_service.core.calibration import Calibration
from gda_service.core.encoding import Encoding
from gda_service.core.mixed import is_mixed, model_type
from gda_service.core.structures import ROUNDING_EIGENVALUE, SMALLEST_VARIANCE
from gda_service.core.types import Bools, Floats, Ints, Label
from gda_service.core.variants import VARIANTS, Variant
from gda_service.errors import listing, quote
from gda_service.features.documents import encoding_from
from gda_service.learning.build_version import describe
from gda_service.learning.documents import (
    asymmetric,
    bad_document,
    check_shares,
    shaped,
    symmetrised,
)
from gda_service.learning.sizes import check_size
from gda_service.learning.trained import Trained
from gda_service.prediction.predictor import Predictor
from gda_service.prediction.priors import normalised
from gda_service.schemas.parameters import AnyParameters
from gda_service.tables.labels import class_positions, distinct_labels
from gda_service.tables.names import default_names, feature_names, require_columns

_LARGEST_MEAN = 1e145


def from_parameters(given: AnyParameters, budget: Budget) -> Trained:
    variant, classes = VARIANTS[given.variant], distinct_labels(given.classes, "classes")
    width = len(given.means[0]) if given.means else 0
    features = feature_names(given.features or default_names(width + len(given.ignored_features)))
    if not features:
        raise bad_document("means", "is empty")
    encoding = encoding_from(features, given.columns, given.na_values)
    budget.limits.check("max_features", encoding.starts[-1], "features", "Send fewer.")
    used = _used(given, encoding)
    check_size(budget.limits, variant, len(classes), len(used))
    frequencies = _frequencies(given, encoding, classes)
    check_terms(variant, encoding, used, frequencies)

    priors = normalised(shaped(given.priors, (len(classes),), "priors"))
    means = _by_class(given.means, (len(used),), "means", classes)
    check_means(means)
    shape = variant.structure.shape(len(used))
    if variant.shared:
        covariance = shaped(given.covariance, shape, "covariance")[None]
    else:
        covariance = _by_class(given.covariance, shape, "covariance", classes)
    covariance = checked_covariance(variant, classes, means, covariance)
    parameters = priors, means, covariance, frequencies
    model = model_type(variant, encoding)(variant, encoding, used, classes, *parameters)
    if calibration := given.calibration:
        offsets = np.zeros(len(classes))
        offsets[class_positions(calibration.offsets, classes, "offsets")] = [
            *calibration.offsets.values()
        ]
        model = model.calibrated(Calibration(calibration.scale, offsets))
    gaps = [column.gaps for column in given.columns or () if column.kind != "left_out"]
    return Trained(Predictor(describe(model, None, gaps), model), statistics=None)


def _used(given: AnyParameters, encoding: Encoding) -> Ints:
    if given.terms is None:
        where = '"features", which "ignored_features" names'
        ignored = require_columns(
            given.ignored_features, encoding.names, where, ("ignored_features",)
        )
        return encoding.numbers[~np.isin(encoding.owners[encoding.numbers], ignored)]
    position = {name: j for j, name in enumerate(encoding.features)}
    if unknown := [name for name in given.terms if name not in position]:
        raise bad_document("terms", f"has {listing(unknown)}, but may have {listing(position)}")
    return np.array([position[name] for name in given.terms], dtype=np.intp)


def _frequencies(
    given: AnyParameters, encoding: Encoding, classes: tuple[Label, ...]
) -> Floats | None:
    if not encoding.has_indicators:
        return None
    by_column, outcomes = given.frequencies or {}, encoding.outcomes
    return np.hstack(
        [
            shaped(by_column.get(name), (len(classes), size), "frequencies", f"of {quote(name)} ")
            for name, size in zip(
                (encoding.names[j] for j in outcomes.columns), outcomes.sizes.tolist(), strict=True
            )
        ]
    )


def check_terms(
    variant: Variant, encoding: Encoding, used: Ints, frequencies: Floats | None
) -> None:
    allowed = encoding.numbers if is_mixed(variant, encoding) else np.arange(encoding.starts[-1])
    if not np.array_equal(np.intersect1d(used, allowed), used):
        raise bad_document("terms", "must be in the columns' order, and suit the variant")
    if frequencies is not None:
        check_shares(frequencies, encoding, "frequencies")
        if frequencies.min() < (1e-300 if is_mixed(variant, encoding) else 0):
            raise bad_document("frequencies", "must be positive")


def check_means(means: Floats) -> None:
    if (np.abs(means) > _LARGEST_MEAN).any():
        raise bad_document("means", "has a value too large to square in double precision")


def checked_covariance(
    variant: Variant, classes: tuple[Label, ...], means: Floats, covariance: Floats
) -> Floats:
    """Refuses parameters that describe no Gaussians, and removes any rounding's asymmetry."""
    return _positive_definite(variant, covariance, classes) if means.size else covariance


def _by_class(
    values: object, shape: tuple[int, ...], field: str, classes: tuple[Label, ...]
) -> Floats:
    if not isinstance(values, list) or len(values) != len(classes):
        raise bad_document(field, f"must have one item for each class: {listing(classes)}")
    parts = zip(values, classes, strict=True)
    return np.array(
        [shaped(part, shape, field, f"of class {quote(label)} ") for part, label in parts]
    )


def _positive_definite(variant: Variant, covariance: Floats, classes: tuple[Label, ...]) -> Floats:
    def refuse(faulty: Bools | np.bool_, fault: str) -> None:
        if faulty.any():
            whose = f"of class {listing(classes[k] for k in np.flatnonzero(faulty).tolist())} "
            raise bad_document("covariance", ("" if variant.shared else whose) + fault)

    structure = variant.structure
    variances = structure.variances(covariance, 1)
    refuse((variances <= 0).any(axis=1), "is not positive definite: a variance is not positive")
    sizes = np.abs(covariance).reshape(len(covariance), -1).max(axis=1)
    refuse(
        (variances <= SMALLEST_VARIANCE).any(axis=1) | (sizes >= 1 / SMALLEST_VARIANCE),
        "is beyond the range of double precision",
    )
    with np.errstate(over="ignore", invalid="ignore"):
        if structure.has_correlations:
            refuse(asymmetric(covariance), "is not symmetric")
            covariance = symmetrised(covariance)
        refuse(
            ~structure.is_regular(covariance, ROUNDING_EIGENVALUE),
            "is not positive definite: its correlations are impossible, or all but perfect",
        )
    return covariance
