"""Calibrate a model by cross-validation on a sample of its rows, and say how good it is."""

from collections.abc import Sequence

import numpy as np

from gda_service.budget import Budget
from gda_service.core.fitting import fit
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.learning.tuning import UNTUNED, Tuning
from gda_service.learning.validation.expectation import Scored, expectation
from gda_service.learning.validation.folds import USUAL_FOLDS, Sample, scores_by_folds
from gda_service.learning.validation.held_out import LARGEST_SCORE, HeldOut
from gda_service.learning.validation.leave_one_out import NoClosedFormError, leave_one_out
from gda_service.prediction.calibration import calibration_document
from gda_service.prediction.priors import resolve_priors
from gda_service.schemas.fitting import ClassOptions


def priors_of(statistics: Statistics, options: ClassOptions) -> Floats:
    priors = resolve_priors(options.priors, statistics.classes)
    return statistics.counts / statistics.total if priors is None else priors


def try_variant(
    statistics: Statistics,
    spec: CovarianceSpec,
    sample: Sample,
    priors: Floats,
    budget: Budget,
    calibrates: bool,
) -> Tuning:
    """Cross-validate a variant that was named. Empty if the rows are too few."""
    scores = _held_out_scores(statistics, spec, sample, priors, budget)
    # A row whose class has no other row gets a score of -inf, and is left out.
    rows = np.flatnonzero(np.isfinite(scores[sample.codes, np.arange(len(sample.codes))]))
    if not len(rows):
        return UNTUNED
    scores, sample = np.maximum(scores[:, rows], -LARGEST_SCORE), sample[rows]
    held_out = HeldOut(scores, priors, sample.codes, sample.averaging(priors))
    if not held_out.can_calibrate:
        return UNTUNED
    calibration = held_out.calibration() if calibrates else None
    return tuned(Scored.of(held_out, calibration), [], statistics)


def tuned(winner: Scored, rivals: Sequence[Scored], statistics: Statistics) -> Tuning:
    # With rows of only one class to hold out, always answering it would look perfect.
    if len(np.unique(winner.held_out.codes)) < min(len(statistics.classes), 2):
        return UNTUNED
    calibration = calibration_document(winner.calibration, statistics.classes)
    return Tuning(None, calibration, expectation(winner, rivals, statistics.size))


def _held_out_scores(
    statistics: Statistics, spec: CovarianceSpec, sample: Sample, priors: Floats, budget: Budget
) -> Floats:
    """(K, N): by leave-one-out where that has a closed form, and otherwise by folds."""
    scores = np.full((len(priors), len(sample.codes)), -np.inf)
    budget.reserve(8 * scores.nbytes + (USUAL_FOLDS + 12) * statistics.nbytes)
    fitted = fit(statistics, spec, priors, budget.checkpoint)
    try:
        # A row that is judged by its own copies would seem to need no calibration.
        if sample.weights is not None and sample.weights.max() > 1:
            raise NoClosedFormError("rows must be held out whole")
        for at, block in leave_one_out(fitted, statistics, spec, sample):
            budget.checkpoint()
            scores[:, at] = block.by_class
    except NoClosedFormError:
        return scores_by_folds(sample, spec, priors, budget)
    return scores
