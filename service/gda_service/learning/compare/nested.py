"""Judge a fit that cross-validates itself, by making the whole of it again without each fold."""

from collections.abc import Sequence

import numpy as np

from gda_service.budget import Budget
from gda_service.core.fitting import Fit, fit
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import ScatterLevel
from gda_service.core.types import Floats, Ints
from gda_service.core.variants import VARIANTS
from gda_service.features.batches import Batch
from gda_service.learning.compare.entries import Entry, Trial
from gda_service.learning.fit import Settled, flexible_basis, settle
from gda_service.learning.flexible.blending import blend_of
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.validation.folds import Sample, scored_fold
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.prediction.calibration import calibration_from
from gda_service.prediction.predictor import covariance_spec
from gda_service.schemas.fitting import FitOptions
from gda_service.tables.labels import label_text


def nested(
    batch: Batch,
    trial: Trial,
    folds: Sequence[Ints],
    options: FitOptions,
    level: ScatterLevel,
    priors: Floats,
    budget: Budget,
) -> Entry:
    """`batch` has the rows of the trial's sample."""
    sample = trial.sample

    def fitted_without(rows: Ints | list[int]) -> tuple[Settled, CovarianceSpec, Fit]:
        keep = np.ones(len(sample.codes), dtype=bool)
        keep[rows] = False
        present = np.unique(sample.codes[keep])
        classes, reservoir = [sample.classes[k] for k in present], Reservoir(MOST_ROWS)
        statistics = Sample.of_batch(part := batch.only(keep), classes).statistics(level)
        reservoir.add(part, statistics)
        if options.variant == "flexible":
            statistics = part.statistics(level, flexible_basis(statistics, reservoir, budget))
        kept = priors[present] / priors[present].sum()
        by_label = dict(zip(map(label_text, classes), kept.tolist(), strict=True))
        given = options.model_copy(update={"classes": classes, "priors": by_label})
        settled = settle(statistics, [], reservoir, given, budget)
        spec = covariance_spec(settled.options, VARIANTS[settled.options.variant])
        return settled, spec, fit(settled.statistics, spec, kept, budget.checkpoint)

    settled, spec, fitted = fitted_without([])
    entry = Entry.of(options.variant or "auto", spec, fitted, settled.statistics, trial)
    entry.folds = len(folds)
    entry.n_parameters += sum(part.means.size for part in settled.statistics.parts.values())
    for rows in folds:
        settled, _, fitted = fitted_without(rows)
        calibration = calibration_from(settled.tuning.calibration, fitted.model.classes)
        blend = blend_of(settled.statistics, settled.tuning.flexible)
        for block in scored_fold(fitted.model.calibrated(calibration), sample, rows, blend):
            budget.checkpoint()
            entry.add(block)
    return entry
