"""Fit a new model: sum the rows, decide what the options leave open, and build it."""

from dataclasses import dataclass

from gda_service.budget import Budget
from gda_service.core.basis import Basis
from gda_service.core.encoding import Encoding
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.core.variants import QDA, VARIANTS
from gda_service.features.notes import left_out_notes
from gda_service.learning.accumulate import Reading, Totals, accumulate
from gda_service.learning.auto_variant import WITHOUT_EVIDENCE, choose, is_too_small_to_choose
from gda_service.learning.build_version import (
    ESTIMATION_FIELDS,
    build_version,
)
from gda_service.learning.calibrate import priors_of, try_variant
from gda_service.learning.classes import in_class_order
from gda_service.learning.flexible.blending import gaussians_alone
from gda_service.learning.flexible.choose_basis import MOST_WAVES, choose_basis
from gda_service.learning.flexible.documents import part_names
from gda_service.learning.like import Template
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import trimmed
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import UNTUNED, Tuning
from gda_service.learning.validation.held_out import FEWEST_ROWS_TO_CALIBRATE
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.prediction.predictor import covariance_spec
from gda_service.schemas.fitting import FitOptions, ModelOptions
from gda_service.tables.dataset import Dataset

# Enough to rank held-out distances, and to see whether a model loses to the base rates.
_CHECKED_ROWS = 2000
_NOT_CALIBRATED = Note(
    "not_calibrated",
    f"Calibration needs {FEWEST_ROWS_TO_CALIBRATE} rows to hold out, of two classes or more that "
    "differ, so the probabilities are the Gaussians' own.",
)


@dataclass(frozen=True)
class Settled:
    """A fit whose variant and regularisation are decided."""

    statistics: Statistics
    options: ModelOptions
    notes: list[Note]
    tuning: Tuning
    reservoir: Reservoir | None

    def build(self, budget: Budget, dropped_rows: int = 0) -> Trained:
        return build_version(
            self.statistics,
            self.options,
            self.notes,
            budget,
            dropped_rows=dropped_rows,
            tuning=self.tuning,
            reservoir=self.reservoir,
        )


def fit(
    dataset: Dataset, options: FitOptions, budget: Budget, like: Template | None = None
) -> Trained:
    """`like` is the model that the option of that name refers to."""
    totals = like.read(dataset, options, budget) if like else read_totals(dataset, options, budget)
    if not like and (basis := basis_for(totals, options, budget)):
        totals = read_totals(dataset, options, budget, basis=basis)
    return settle_totals(totals, options, budget, like).build(budget, totals.gaps.n_dropped)


def basis_for(totals: Totals, options: FitOptions, budget: Budget) -> Basis | None:
    """A flexible fit reads its rows twice: to choose this, and then to sum its parts."""
    if options.variant != "flexible":
        return None
    statistics, _ = totals.checked()
    assert totals.reservoir is not None
    return flexible_basis(statistics, totals.reservoir, budget)


def flexible_basis(statistics: Statistics, reservoir: Reservoir, budget: Budget) -> Basis | None:
    statistics.check_range()
    n_classes, n_features = statistics.means.shape
    budget.limits.check("max_full_features", n_features, "features for flexible", "Send fewer.")
    sample = reservoir.sample(statistics, MOST_ROWS)
    budget.reserve(40 * sample.values.nbytes + 8 * 6 * MOST_WAVES * n_features)
    return choose_basis(sample) if n_classes > 1 else None


def read_totals(
    dataset: Dataset,
    options: FitOptions,
    budget: Budget,
    seed: int = 0,
    encoding: Encoding | None = None,
    basis: Basis | None = None,
) -> Totals:
    """Parts of one table need different seeds, and one `encoding` to say what the columns are."""
    named = VARIANTS.get(options.variant or "")
    variants = [named] if named else list(VARIANTS.values())
    reading = Reading(options.missing or "learn", encoding, refuses_markers=not named, basis=basis)

    def read() -> Totals:
        is_tried = not named or options.calibrate or options.cross_validate
        reservoir = Reservoir(MOST_ROWS if is_tried else _CHECKED_ROWS, seed)
        return accumulate(dataset, reading, variants, budget, reservoir)

    return dataset.inferring_label_type(read)


def settle_totals(
    totals: Totals, options: FitOptions, budget: Budget, like: Template | None = None
) -> Settled:
    statistics, notes = totals.checked()
    if like:
        return Settled(statistics, like.options(options), notes, like.tuning, None)
    assert totals.reservoir is not None
    notes = left_out_notes(statistics.encoding) + notes
    return settle(statistics, notes, totals.reservoir, options, budget)


def settle(
    statistics: Statistics,
    notes: list[Note],
    reservoir: Reservoir,
    options: FitOptions,
    budget: Budget,
) -> Settled:
    """Decide what the options left open, now that every row has been seen."""
    limits = budget.limits
    statistics = in_class_order(statistics, options.classes)
    settled, tuning = options.model_dump(include={*ESTIMATION_FIELDS, "variant"}), UNTUNED
    if options.variant is None and is_too_small_to_choose(statistics, limits):
        settled["variant"] = QDA.name
    elif options.variant not in VARIANTS:
        tuning, remarks = choose(statistics, reservoir, options, budget)
        notes += remarks
        settled["variant"] = WITHOUT_EVIDENCE
        if selection := tuning.selection:
            settled |= selection.chosen.model_dump(include={"variant", "pooling", "shrinkage"})
    model_options = ModelOptions.model_validate(settled | {"missing": options.missing or "learn"})
    variant = VARIANTS[model_options.variant]
    if (options.calibrate or options.cross_validate) and not tuning.selection:
        spec, priors = covariance_spec(model_options, variant), priors_of(statistics, options)
        rows = reservoir.sample(statistics, MOST_ROWS)
        tuning = try_variant(statistics, spec, rows, priors, budget, bool(options.calibrate))
    if options.variant == "flexible":
        tuning = tuning._replace(flexible=tuning.flexible or gaussians_alone(statistics))
        tuning = tuning.uncalibrated() if options.calibrate is False else tuning
        statistics = statistics.with_parts(part_names(tuning.flexible))
    if options.calibrate and not tuning.calibration:
        notes.append(_NOT_CALIBRATED)
    return Settled(trimmed(statistics, variant, limits), model_options, notes, tuning, reservoir)
