"""Fit a new model: sum the rows, decide what the options leave open, and build it."""

from dataclasses import dataclass

from gda_service.budget import Budget
from gda_service.core import fitting
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.core.variants import QDA, VARIANTS
from gda_service.learning.accumulate import Totals, accumulate
from gda_service.learning.auto_variant import WITHOUT_EVIDENCE, choose, is_too_small_to_choose
from gda_service.learning.build_version import (
    ESTIMATION_FIELDS,
    build_version,
    in_class_order,
)
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import trimmed
from gda_service.learning.trained import Trained
from gda_service.learning.validation.folds import Sample
from gda_service.learning.validation.losses import base_rate_notes
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.prediction.predictor import covariance_spec
from gda_service.schemas.fitting import FitOptions, ModelOptions
from gda_service.schemas.summary import Selection
from gda_service.tables.dataset import Dataset

# Enough to see whether a model loses to the base rates, and a bound on the arithmetic for that.
_CHECKED_ROWS = 1000
_CHECKING_BUDGET = 2e9


@dataclass(frozen=True)
class Settled:
    """A fit whose variant and regularisation are decided."""

    statistics: Statistics
    options: ModelOptions
    notes: list[Note]
    selection: Selection | None
    sample: Sample | None  # to try the model on, if it was not cross-validated

    def notes_on_repair(self) -> list[Note]:
        """What `build_version` would learn from the sample, for when it will not be given that."""
        spec = covariance_spec(self.options, VARIANTS[self.options.variant])
        if self.sample and spec.repair and (fitted := fitting.fit(self.statistics, spec)).repairs:
            return base_rate_notes(fitted.model, self.statistics, self.sample)
        return []


def fit(dataset: Dataset, options: FitOptions, budget: Budget) -> Trained:
    totals = read_totals(dataset, options, budget)
    settled = settle(totals, options, budget)
    return build_version(
        settled.statistics,
        settled.options,
        settled.notes,
        budget,
        dropped_rows=totals.gaps.n_dropped,
        selection=settled.selection,
        sample=settled.sample,
    )


def read_totals(dataset: Dataset, options: FitOptions, budget: Budget, seed: int = 0) -> Totals:
    named = VARIANTS.get(options.variant or "")
    variants = [named] if named else list(VARIANTS.values())

    def read() -> Totals:
        reservoir = Reservoir(_CHECKED_ROWS if named else MOST_ROWS, seed)
        return accumulate(dataset, options.missing, variants, budget, reservoir)

    return dataset.inferring_label_type(read)


def settle(totals: Totals, options: FitOptions, budget: Budget) -> Settled:
    """Decide what the options left open, now that every row has been seen."""
    (statistics, notes), reservoir, limits = totals.checked(), totals.reservoir, budget.limits
    assert reservoir is not None
    statistics = in_class_order(statistics, options.classes)
    settled, selection = options.model_dump(include={*ESTIMATION_FIELDS, "variant"}), None
    if options.variant is None and is_too_small_to_choose(statistics, limits):
        settled["variant"] = QDA.name
    elif options.variant not in VARIANTS:
        selection, remarks = choose(statistics, reservoir, options, budget)
        notes += remarks
        settled["variant"] = WITHOUT_EVIDENCE
        if selection:
            settled |= selection.chosen.model_dump(include={"variant", "pooling", "shrinkage"})
    model_options = ModelOptions.model_validate(settled)
    variant, sample = VARIANTS[model_options.variant], None
    if selection is None:
        affordable = _CHECKING_BUDGET / variant.n_parameters(*statistics.means.shape)
        sample = reservoir.sample(statistics, max(affordable, _CHECKED_ROWS / 10))
    return Settled(trimmed(statistics, variant, limits), model_options, notes, selection, sample)
