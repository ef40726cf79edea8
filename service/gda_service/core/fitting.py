"""Statistics in, model out: exact where the fit exists, and repaired where it does not."""

from dataclasses import dataclass

import numpy as np

from gda_service.core.model import Model
from gda_service.core.regularisation import Estimate, Recipe, blended_covariance
from gda_service.core.repair import constant_columns, dependent_columns, repaired_covariance
from gda_service.core.scores import LOG_TWO_PI
from gda_service.core.statistics import Statistics
from gda_service.core.structures import SMALLEST_VARIANCE
from gda_service.core.types import Bools, Floats, Note
from gda_service.errors import InvalidError, listing

REPAIR_CODES = frozenset({"constant_features", "dependent_features", "singular_covariance"})


@dataclass(frozen=True)
class Fit:
    model: Model
    repairs: tuple[Note, ...]
    estimate: Estimate

    @property
    def is_repaired(self) -> bool:
        """Whether it took more than ignoring features."""
        return any(note.code == "singular_covariance" for note in self.repairs)


def fit(statistics: Statistics, recipe: Recipe, priors: Floats | None = None) -> Fit:
    """Fit the recipe's variant. `priors` default to the class fractions."""
    statistics.check_range()
    variant, structure = recipe.variant, recipe.variant.structure
    remaining = statistics.reduced(variant.detail)
    used = np.arange(len(statistics.features))
    estimate = blended_covariance(remaining, recipe)
    regular = structure.is_regular(estimate.covariance)
    if not regular.all() and not recipe.repair:
        raise InvalidError(
            "singular_covariance",
            f"{_diagnosis(remaining, recipe, estimate.covariance, regular)} Add rows, remove "
            'features, set "shrinkage" or "pooling", or leave "singular" at "repair".',
        )

    repairs = []
    for code, find, reason in (
        ("constant_features", constant_columns, "constant in all the rows"),
        ("dependent_features", _redundant_columns, "an exact combination of earlier features"),
    ):
        if not regular.all() and (useless := find(remaining)).any():
            names = listing(remaining.features[j] for j in np.flatnonzero(useless))
            repairs.append(Note(code, f"Ignored {names}: {reason}."))
            used = used[~useless]
            remaining = remaining.with_features(np.flatnonzero(~useless))
            estimate = blended_covariance(remaining, recipe)
            regular = structure.is_regular(estimate.covariance) | (len(used) == 0)
    if len(used) == 0:
        repairs.append(Note("no_features", "No feature is left, so the priors give the answer."))
    if not regular.all():
        remedy = "It was shrunk towards" if variant.shared else "Every class was blended with"
        diagnosis = _diagnosis(remaining, recipe, estimate.covariance, regular)
        repairs.append(Note("singular_covariance", f"{diagnosis} {remedy} a regular pooled one."))
        estimate = repaired_covariance(remaining, recipe, estimate)

    if priors is None:
        priors = statistics.counts / statistics.total
    model = Model(
        variant,
        statistics.features,
        used,
        statistics.classes,
        priors,
        remaining.means,
        estimate.covariance,
    )
    return Fit(model, tuple(repairs), estimate)


def log_likelihood(fitted: Fit, statistics: Statistics, precision: Floats | None = None) -> float:
    """The sum of log p(x, label) over the training rows. Give `precision` if it is at hand."""
    model, n_used = fitted.model, len(fitted.model.used)
    constants = np.log(model.priors) - (model.factor.log_determinants + n_used * LOG_TWO_PI) / 2
    # The rows' squared distances add up to tr(inv(C) W), which is D times the divisor when C is W
    # over that divisor.
    if n_used == 0:
        distances = 0.0
    elif not fitted.estimate.is_regularised:
        distances = n_used * float((1 / fitted.estimate.own_weights).sum())
    else:
        structure = model.variant.structure
        scatter = structure.scatter(statistics.with_features(model.used))
        if model.variant.shared:
            scatter = scatter.sum(axis=0, keepdims=True)
        precision = model.factor.precision() if precision is None else precision
        distances = structure.trace_of_product(precision, scatter, n_used).sum()
    return float(statistics.counts @ constants - distances / 2)


def _redundant_columns(statistics: Statistics) -> Bools:
    n_features = len(statistics.features)
    # With fewer spare rows than features, relations hold by accident and new rows break them.
    if len(statistics.scatter) and statistics.total - len(statistics.classes) >= n_features:
        return dependent_columns(statistics)
    return np.zeros(n_features, dtype=bool)


def _diagnosis(statistics: Statistics, recipe: Recipe, covariance: Floats, regular: Bools) -> str:
    n_features = len(statistics.features)
    if recipe.variant.shared:
        subject = "The shared covariance"
        spare_rows = statistics.total - len(statistics.classes)
    else:
        faulty = [statistics.classes[k] for k in np.flatnonzero(~regular)]
        subject = f"The covariance of class{'es' * (len(faulty) > 1)} {listing(faulty)}"
        spare_rows = statistics.counts[~regular].max() - 1
    variances = recipe.variant.structure.variances(covariance[~regular], n_features)
    stuck = np.flatnonzero((variances <= SMALLEST_VARIANCE).any(axis=0))
    if spare_rows < (n_features if recipe.variant.structure.has_correlations else 1):
        cause = "there are too few rows"
    elif len(stuck):
        cause = f"there is no spread in {listing(statistics.features[j] for j in stuck)}"
    else:
        cause = "some features are exact combinations of others"
    return f"{subject} is singular: {cause}."
