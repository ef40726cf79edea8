"""The parameters of a fitted scikit-learn classifier, read from what it scores with."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import null_space

from gda_service.core.structures import FULL
from gda_service.core.types import Floats
from gda_service.errors import InvalidError

_NOT_KEPT = (
    "This estimator does not keep the covariance that it scores with, so the imported one is right "
    "only along the discriminants. Posteriors are the same, but densities, typicality, samples and "
    'marginalised gaps are not meaningful. For those, fit with solver="lsqr", or from the rows.'
)


def parameters_of(estimator: Any, features: list[str] | None = None) -> dict[str, Any]:
    """The body of `PUT /models/{name}/parameters`."""
    # By name, so that scikit-learn need not be a dependency.
    kinds = [kind.__name__ for kind in type(estimator).__mro__ if kind.__name__ in _READERS]
    if not kinds:
        raise _refused(
            f"A {type(estimator).__name__} is not one of {', '.join(_READERS)}. From a pipeline, "
            "import the last step, and send it rows that the others have transformed."
        )
    if not hasattr(estimator, "classes_"):
        raise _refused("The estimator has not been fitted. Call its fit method first.")
    variant, priors, means, covariance = _READERS[kinds[0]](estimator)
    if not (np.asarray(priors) > 0).all():
        raise _refused("A class has a prior of zero. Fit again without that class.")
    if variant != "gnb" and not _is_regular(covariance):
        raise _refused(
            "A covariance is singular, so it describes no Gaussian. Fit again with shrinkage, or "
            "give the rows to Client.fit, which repairs it."
        )
    return {
        "variant": variant,
        "features": features or getattr(estimator, "feature_names_in_", None),
        "classes": estimator.classes_,
        "priors": priors,
        "means": means,
        "covariance": covariance,
    }


def _naive_bayes(estimator: Any) -> tuple[str, Floats, Floats, Floats]:
    # `var_` includes the smoothing.
    return "gnb", estimator.class_prior_, estimator.theta_, estimator.var_


def _quadratic(estimator: Any) -> tuple[str, Floats, Floats, Floats]:
    # The eigenvalues include the divisor, `reg_param` and `shrinkage`, whichever the solver.
    pairs = zip(map(_doubles, estimator.rotations_), estimator.scalings_, strict=True)
    covariance = np.array([vectors * values @ vectors.T for vectors, values in pairs])
    return "qda", estimator.priors_, estimator.means_, covariance


def _linear(estimator: Any) -> tuple[str, Floats, Floats, Floats]:
    priors, means = estimator.priors_, _doubles(estimator.means_)
    if estimator.solver != "svd":
        return "lda", priors, means, _doubles(estimator.covariance_)
    # This solver scores by distances after (x - centre) S. Any covariance C with S'CS = I gives
    # the same posteriors, provided that the centred means M satisfy M = M S S'C.
    centre, scaling = _doubles(estimator.xbar_), _doubles(estimator.scalings_)
    offsets = means - centre
    projected = offsets @ scaling
    # `covariance_` may not be that C: it is weighted by the priors, and its divisor has varied.
    if hasattr(estimator, "covariance_") and scaling.size:
        kept = _doubles(estimator.covariance_)
        kept = kept / np.diag(scaling.T @ kept @ scaling).mean()
        gap = np.abs(projected @ scaling.T @ kept - offsets)
        if _is_regular(kept) and (gap <= 1e-10 * np.sqrt(np.diag(kept))).all():
            return "lda", priors, means, kept
    warnings.warn(_NOT_KEPT, stacklevel=4)
    # C = B B' + N N', where B = C S follows from the means, and S'N = 0. Finding N in the units
    # of B keeps C well conditioned whatever the features' own.
    loadings = np.linalg.lstsq(projected, offsets)[0].T
    units = np.linalg.norm(loadings, axis=1, keepdims=True)
    units[units == 0] = 1
    rest = units * null_space((units * scaling).T)
    return "lda", priors, centre + projected @ loadings.T, loadings @ loadings.T + rest @ rest.T


_READERS = {
    "LinearDiscriminantAnalysis": _linear,
    "QuadraticDiscriminantAnalysis": _quadratic,
    "GaussianNB": _naive_bayes,
}


def _doubles(values: object) -> Floats:
    return np.asarray(values, np.float64)


def _is_regular(covariance: Floats) -> bool:
    return bool(FULL.is_regular(covariance.reshape(-1, *covariance.shape[-2:])).all())


def _refused(detail: str) -> InvalidError:
    return InvalidError("cannot_import", detail)
