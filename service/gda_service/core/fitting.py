"""Statistics in, model out: exact where the fit exists, and repaired where it does not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gda_service.core.indicators import (
    frequencies,
    gaussian_features,
    gaussian_statistics,
    measured,
)
from gda_service.core.mixed import MixedModel, model_type
from gda_service.core.model import Model
from gda_service.core.redundancy import constant_columns, dependent_columns
from gda_service.core.regularisation import CovarianceSpec, Estimate, blended_covariance
from gda_service.core.relations import Relations
from gda_service.core.repair import repaired_covariance
from gda_service.core.scores import LOG_TWO_PI
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.structures import ROUNDING_EIGENVALUE, SMALLEST_EIGENVALUE, SMALLEST_VARIANCE
from gda_service.core.traces import Traces, scatter_traces
from gda_service.core.types import Bools, Floats, Ints, Note
from gda_service.errors import InvalidError, listing

REPAIR_CODES = frozenset({"constant_features", "dependent_features", "singular_covariance"})


@dataclass(frozen=True)
class Fit:
    model: Model
    repairs: tuple[Note, ...]
    estimate: Estimate

    @property
    def has_no_exact_law(self) -> bool:
        """Of the distances of new rows, even if the classes are as the model says."""
        return self.estimate.is_regularised or self.model.encoding.has_indicators

    @property
    def is_repaired(self) -> bool:
        """Whether it took more than ignoring features."""
        return any(note.code == "singular_covariance" for note in self.repairs)


def fit(
    statistics: Statistics,
    spec: CovarianceSpec,
    priors: Floats | None = None,
    checkpoint: Callable[[], None] = lambda: None,
) -> Fit:
    """`priors` default to the class fractions. `checkpoint` is called between factorisations."""
    checkpoint()
    statistics.check_range()
    variant, structure = spec.variant, spec.variant.structure
    used = gaussian_features(statistics, variant)
    remaining = gaussian_statistics(statistics.reduced(variant.level), spec).with_features(used)
    estimate = blended_covariance(remaining, spec)
    regular = structure.is_regular(estimate.covariance, known=estimate.least_eigenvalue)
    regular |= len(used) == 0
    if not regular.all() and not spec.repair:
        raise InvalidError(
            "singular_covariance",
            f"{_diagnosis(remaining, spec, estimate.covariance, regular)} Add rows, remove "
            'features, set "shrinkage" or "pooling", or leave "singular" at "repair".',
        )

    checkpoint()
    repairs: list[Note] = []
    if not regular.all():
        useful, repairs, smallest_eigenvalue = _useful_features(remaining)
        checkpoint()
        if repairs:
            used, remaining = used[useful], remaining.with_features(useful)
            estimate = blended_covariance(remaining, spec)
        bounds = smallest_eigenvalue, estimate.least_eigenvalue
        regular = structure.is_regular(estimate.covariance, *bounds) | (len(used) == 0)
    if not regular.all():
        remedy = "It was shrunk towards" if variant.shared else "Every class was blended with"
        diagnosis = _diagnosis(remaining, spec, estimate.covariance, regular)
        repairs.append(Note("singular_covariance", f"{diagnosis} {remedy} a regular pooled one."))
        checkpoint()
        estimate = repaired_covariance(remaining, spec, estimate)

    checkpoint()
    if priors is None:
        priors = statistics.counts / statistics.total
    model = model_type(variant, statistics.encoding)(
        variant,
        statistics.encoding,
        used,
        statistics.classes,
        priors,
        remaining.means,
        estimate.covariance,
        frequencies(statistics, variant),
    )
    if not (len(used) or len(model.columns_in_use)):
        repairs.append(Note("no_features", "No feature is left, so the priors give the answer."))
    return Fit(model, tuple(repairs), estimate)


def relations_of(fitted: Fit, statistics: Statistics) -> Relations | None:
    """What held in all the rows of a fit."""
    model = fitted.model
    is_plain = model.variant.structure.has_correlations and not fitted.estimate.is_regularised
    if is_plain and not fitted.repairs:
        return None  # Any relation would have made the covariance singular.
    ignores_dependents = any(note.code == "dependent_features" for note in fitted.repairs)
    among = gaussian_features(statistics, model.variant)
    ignored = among.searchsorted(np.intersect1d(among, model.ignored))
    found = Relations.find(
        statistics.reduced(ScatterLevel.POOLED).with_features(among),
        ignored if ignores_dependents else None,
    )
    return found and found.placed_at(among, len(model.features))


def log_likelihood(fitted: Fit, statistics: Statistics, traces: Traces | None = None) -> float:
    """The sum of log p(x, label) over the training rows. Give `traces` if they are at hand."""
    model, n_used = fitted.model, len(fitted.model.used)
    if isinstance(model, MixedModel):
        return _mixed_log_likelihood(model, statistics)
    constants = np.log(model.priors) - (model.factor.log_determinants + n_used * LOG_TWO_PI) / 2
    # The rows' squared distances add up to tr(inv(C) W), which is D times the divisor when C is W
    # over that divisor.
    if n_used == 0:
        distances = 0.0
    elif not fitted.estimate.is_regularised:
        distances = n_used * float((1 / fitted.estimate.own_weights).sum())
    else:
        distances = float((traces or scatter_traces(model, statistics)).first.sum())
    return float(statistics.counts @ constants - distances / 2)


def _mixed_log_likelihood(model: MixedModel, statistics: Statistics) -> float:
    shares, _, squares = (model.used_values(each) for each in measured(statistics))
    variances = model.variant.structure.variances(model.covariance, len(model.used))
    per_row = (
        np.log(model.priors)
        + np.vecdot(model.encoding.outcomes.of(statistics.means), np.log(model.frequencies))
        - np.vecdot(shares, np.log(variances) + LOG_TWO_PI) / 2
    )
    return float(statistics.counts @ per_row - (squares / variances).sum() / 2)


def _useful_features(statistics: Statistics) -> tuple[Ints, list[Note], float]:
    """Their positions, notes on the others, and the eigenvalue above which they are regular."""
    constant = constant_columns(statistics)
    varying = np.flatnonzero(~constant)
    redundant, is_ill_conditioned = dependent_columns(statistics.with_features(varying))
    notes = [
        Note(code, f"Ignored {listing(statistics.features[j] for j in columns)}: {reason}.")
        for code, columns, reason in (
            ("constant_features", np.flatnonzero(constant), "constant in all the rows"),
            ("dependent_features", varying[redundant], "an exact combination of other features"),
        )
        if len(columns)
    ]
    smallest = ROUNDING_EIGENVALUE if is_ill_conditioned else SMALLEST_EIGENVALUE
    return varying[~redundant], notes, smallest


def _diagnosis(
    statistics: Statistics, spec: CovarianceSpec, covariance: Floats, regular: Bools
) -> str:
    n_features = len(statistics.features)
    if spec.variant.shared:
        subject = "The shared covariance"
        spare_rows = statistics.size - len(statistics.classes)
    else:
        faulty = [statistics.classes[k] for k in np.flatnonzero(~regular)]
        subject = f"The covariance of class{'es' * (len(faulty) > 1)} {listing(faulty)}"
        spare_rows = statistics.sizes[~regular].max() - 1
    variances = spec.variant.structure.variances(covariance[~regular], n_features)
    stuck = np.flatnonzero((variances <= SMALLEST_VARIANCE).any(axis=0))
    if spare_rows < (n_features if spec.variant.structure.has_correlations else 1):
        cause = "there are too few rows"
    elif len(stuck):
        cause = f"there is no spread in {listing(statistics.features[j] for j in stuck)}"
    else:
        cause = "some features are exact combinations of others"
    return f"{subject} is singular: {cause}."
