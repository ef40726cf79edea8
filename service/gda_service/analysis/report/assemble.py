"""Put the report together, with a note for each part that the statistics cannot give."""

from typing import Any

import numpy as np

from gda_service.analysis.projection import projection
from gda_service.analysis.report.by_feature import Inverses, feature_tests
from gda_service.analysis.report.multivariate import box_m, tests_of_means
from gda_service.budget import Budget
from gda_service.core.fitting import fit
from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec, blended_covariance
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Floats, Note
from gda_service.core.variants import LDA, QDA
from gda_service.errors import listing
from gda_service.schemas.report import Report
from gda_service.schemas.scoring import ModelReply

_POOLED, _PER_CLASS = CovarianceSpec(LDA, unbiased=True), CovarianceSpec(QDA, unbiased=True)
_CELLS_PER_FEATURE = 10


def report(statistics: Statistics, priors: Floats, budget: Budget) -> dict[str, Any]:
    n_classes, n_features = statistics.means.shape
    cells = n_features * (_CELLS_PER_FEATURE + 4 * n_classes * bool(statistics.level))
    budget.reserve_reply(cells, "The coefficients have cells for each feature and class.")
    budget.reserve(6 * statistics.nbytes)
    fields, inverses = dict[str, Any](), None
    model, notes = _linear_model(statistics, budget)
    if model:
        fields, inverses = _functions(model, statistics, priors)
        fields["box_m"], remarks = _covariance_test(model, statistics)
        notes += remarks
    fields |= {"n_rows": statistics.total, "classes": statistics.classes, "notes": notes}
    fields["features"] = list(feature_tests(statistics, inverses))
    return {
        name: fields.get(name)
        for name in Report.model_fields
        if name not in ModelReply.model_fields
    }


def _linear_model(statistics: Statistics, budget: Budget) -> tuple[Model | None, list[Note]]:
    """Plain `lda`, with the classes weighted by their rows, if it exists."""
    if len(statistics.classes) < 2:
        reason = "the model has only one class. Teach it another with an update"
    elif statistics.level is ScatterLevel.VARIANCES:
        reason = 'the model kept only variances. Fit it again as "lda" or "qda"'
    else:
        fitted = fit(statistics, _POOLED, None, budget.checkpoint)
        if len(fitted.model.used) and not fitted.is_repaired:
            return fitted.model, list(fitted.repairs)
        reason = "the pooled covariance is singular. Add rows, or remove features"
    return None, [
        Note("no_multivariate_tests", f"There are no multivariate results, since {reason}.")
    ]


def _functions(
    model: Model, statistics: Statistics, priors: Floats
) -> tuple[dict[str, Any], Inverses]:
    axes, covariance = projection(model, model.priors), model.covariance[0]
    raw, centroids = axes.scaling, axes.coordinates(model.means)
    divisor, deviations = (
        _POOLED.pooled_divisor(statistics),
        np.sqrt(covariance.diagonal())[:, None],
    )
    eigenvalues = statistics.counts @ centroids**2 / divisor
    correlations = np.sqrt(eigenvalues / (1 + eigenvalues))
    slopes = model.factor.solve(model.means, 0)
    fields = tests_of_means(eigenvalues, len(raw), len(priors), statistics.size) | {
        "terms": model.used_features,
        "eigenvalues": eigenvalues,
        "explained_ratio": axes.explained_ratio,
        "canonical_correlations": correlations,
        "raw_coefficients": raw,
        "raw_constants": -axes.centre @ raw,
        "standardised_coefficients": raw * deviations,
        "structure_coefficients": covariance @ raw / deviations,
        "centroids": centroids,
        "classification_coefficients": slopes.T,
        "classification_constants": np.log(priors) - np.vecdot(slopes, model.means) / 2,
    }
    # Both inverses are those of the scatter over the same divisor, which cancels.
    return fields, Inverses(model.used, model.factor.whitening[0], raw * correlations)


def _covariance_test(
    model: Model, statistics: Statistics
) -> tuple[dict[str, Any] | None, list[Note]]:
    if statistics.level is ScatterLevel.PER_CLASS:
        covariances = blended_covariance(
            statistics.with_features(model.used), _PER_CLASS
        ).covariance
        if (is_regular := QDA.structure.is_regular(covariances)).all():
            return box_m(covariances, statistics.sizes), []
        names = listing(statistics.classes[k] for k in np.flatnonzero(~is_regular))
        reason = f"that of class {names} is singular"
    else:
        reason = 'the model kept only the pooled one. For those, fit it again as "qda"'
    return None, [Note("no_box_m", f"Box's M needs each class's covariance, and {reason}.")]
