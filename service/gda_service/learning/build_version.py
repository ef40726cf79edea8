"""Statistics and options in; a described predictor out. Every fit, update and merge ends here."""

from collections.abc import Sequence

from gda_service.budget import Budget
from gda_service.core.blend import Blend
from gda_service.core.diagnostics import diagnose
from gda_service.core.distance_law import distance_law
from gda_service.core.fitting import REPAIR_CODES, fit, log_likelihood, relations_of
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.statistics import Statistics, whole_where_possible
from gda_service.core.traces import scatter_traces
from gda_service.core.types import Note
from gda_service.core.variants import VARIANTS
from gda_service.errors import listing
from gda_service.features.documents import columns_document, gap_counts
from gda_service.features.notes import level_notes
from gda_service.learning.classes import in_class_order, unused_classes_note
from gda_service.learning.flexible.blending import blend_of, out_of_range_note
from gda_service.learning.inheritance import still_valid
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import UNTUNED, Tuning
from gda_service.learning.validation.blocks import autocorrelations
from gda_service.learning.validation.distances import held_out_ranks
from gda_service.learning.validation.losses import WORSE_THAN_BASE_RATES, base_rate_notes
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.prediction.calibration import calibration_document, calibration_from
from gda_service.prediction.decisions import rule_to_store
from gda_service.prediction.predictor import (
    Predictor,
    covariance_spec,
    ignored_columns,
    n_parameters,
)
from gda_service.prediction.priors import resolve_priors
from gda_service.prediction.typicality import Typicality
from gda_service.schemas.calibration import Calibration
from gda_service.schemas.fitting import EstimationOptions, ModelOptions
from gda_service.schemas.summary import Description, Forgetting
from gda_service.tables.labels import (
    find_classes,
    label_text,
)

ESTIMATION_FIELDS = frozenset(EstimationOptions.model_fields)
# For the covariances' factors and inverses, the kernel and the stored form.
_WORKING_COPIES = 3
# Bounds the arithmetic of seeing whether a repaired model loses to the base rates.
_CHECKING_BUDGET, _FEWEST_CHECKED_ROWS = 2e9, 100


def build_version(
    statistics: Statistics,
    options: ModelOptions,
    notes: Sequence[Note],
    budget: Budget,
    *,
    dropped_rows: int = 0,
    tuning: Tuning = UNTUNED,
    reservoir: Reservoir | None = None,
    earlier: Description | None = None,
    forgetting: Forgetting | None = None,
) -> Trained:
    """Fit and describe.

    A fit has a `reservoir` of its rows, to try the model on. `earlier` describes the version that
    this one goes on from, to note changes.
    """
    spec = covariance_spec(options, VARIANTS[options.variant])
    budget.reserve(
        _WORKING_COPIES * spec.variant.stored_bytes(*statistics.means.shape) + 3 * statistics.nbytes
    )
    statistics = in_class_order(statistics, options.classes)
    classes = statistics.classes
    priors = resolve_priors(options.priors, classes)
    fitted = fit(statistics, spec, priors, budget.checkpoint)
    budget.checkpoint()

    # Keep the options in the model's own spelling of its labels.
    spelt = rule_to_store(classes, options, budget.limits)
    spelt["novelty"] = options.novelty or None
    if listed := options.classes:
        # One that has no rows keeps its place, for when an update brings some.
        found = find_classes(listed, classes)
        spelt["classes"] = [label if k is None else classes[k] for label, k in found]
    if priors is None:
        spelt["priors"] = None
    elif isinstance(options.priors, dict):
        spelt["priors"] = dict(zip(map(label_text, classes), priors.tolist(), strict=True))
    notes = [*notes, *fitted.repairs, *diagnose(statistics, spec, fitted.model)]
    notes += level_notes(statistics.encoding)
    if reservoir and fitted.repairs and not (tuning.validation or statistics.basis):
        affordable = _CHECKING_BUDGET / spec.variant.n_parameters(*statistics.means.shape)
        sample = reservoir.sample(statistics, max(affordable, _FEWEST_CHECKED_ROWS))
        notes += base_rate_notes(fitted.model, statistics, sample)
    if statistics.basis and not reservoir:
        notes += out_of_range_note(statistics.basis, statistics)
    tuning, remarks = still_valid(tuning, statistics)
    notes += unused_classes_note(listed, classes) + remarks
    if earlier:
        said = {note.code for note in notes}
        notes += (n for n in _changes(earlier, fitted.model, fitted.repairs) if n.code not in said)
    traces = law = None
    needed = statistics.reduced(spec.variant.level)
    is_mixed = isinstance(fitted.model, MixedModel)
    if fitted.estimate.is_regularised and len(fitted.model.used) and not is_mixed:
        traces = scatter_traces(fitted.model, needed)
        budget.checkpoint()
        law = distance_law(fitted.model, needed, fitted.estimate.own_weights, traces)
    # A named variant that has an exact law stays the textbook's.
    ranks = None
    if len(fitted.model.columns_in_use) and (fitted.has_no_exact_law or tuning.selection):
        ranks = tuning.distance_ranks
        if reservoir:
            unranked = Typicality(fitted.model, statistics.sizes, spec, law, None, None, budget)
            sample = reservoir.sample(statistics, MOST_ROWS)
            ranks = held_out_ranks(fitted, statistics, unranked, sample, budget)
    model = fitted.model.calibrated(calibration_from(tuning.calibration, classes))
    blend = blend_of(statistics, tuning.flexible)
    flexible = {"variant": "flexible", "flexible": tuning.flexible} if tuning.flexible else {}
    description = describe(
        model,
        blend,
        gap_counts(statistics),
        **flexible,
        counts=whole_where_possible(statistics.counts),
        log_likelihood=log_likelihood(fitted, needed, traces),
        options=options.model_copy(update=spelt),
        selection=tuning.selection,
        calibration=_with_absent_classes(calibration_document(model.calibration, classes), tuning),
        validation=tuning.validation,
        distance_ranks=ranks,
        effective_rows=statistics.effective_size if statistics.squared_weights else None,
        autocorrelations=autocorrelations(reservoir.head) if reservoir else tuning.autocorrelations,
        forgetting=_forgetting(forgetting or Forgetting(), statistics),
        dropped_rows=dropped_rows,
        notes=list(map(vars, notes)),
    )
    budget.checkpoint()
    relations = relations_of(fitted, statistics)
    return Trained(
        Predictor(description, model, statistics.sizes, law, relations, blend), statistics
    )


def describe(
    model: Model, blend: Blend | None, gaps: Sequence[float], **training: object
) -> Description:
    """`gaps` count each column's. Without `training`, as a model given by its parameters."""
    encoding = model.encoding
    untrained = dict.fromkeys(("counts", "log_likelihood", "options", "selection"))
    return Description.model_validate(
        {
            "variant": model.variant.name,
            "features": list(encoding.names),
            "columns": columns_document(encoding, gaps),
            "na_values": None if encoding.na_values is None else list(encoding.na_values),
            "ignored_features": ignored_columns(model, blend),
            "classes": list(model.classes),
            "priors": model.priors.tolist(),
            "n_parameters": n_parameters(model, blend),
            "calibration": calibration_document(model.calibration, model.classes),
            "dropped_rows": 0,
            "notes": [],
        }
        | untrained
        | training
    )


def _with_absent_classes(own: Calibration | None, tuning: Tuning) -> Calibration | None:
    """They keep their offsets, for a merge or an update that brings them."""
    if own and tuning.calibration:
        return own.model_copy(update={"offsets": own.offsets | tuning.calibration.offsets})
    return own


def _forgetting(by_this_write: Forgetting, statistics: Statistics) -> Forgetting | None:
    if not (
        statistics.is_decayed or by_this_write.removed_versions or by_this_write.dropped_classes
    ):
        return None
    return by_this_write.model_copy(update={"is_decayed": statistics.is_decayed})


def _changes(earlier: Description, model: Model, repairs: Sequence[Note]) -> list[Note]:
    was = {note.code for note in earlier.notes} & REPAIR_CODES
    now = {note.code for note in repairs} & REPAIR_CODES
    revived = set(earlier.ignored_features if was else ()).difference(model.ignored_columns)
    notes = []
    if now - was:
        message = "This version needs a repair that its parent did not"
        notes.append(Note("repair_started", f"{message}, so its answers may differ sharply."))
    if now and any(note.code == WORSE_THAN_BASE_RATES for note in earlier.notes):
        message = "The fit that this version goes on from did worse than the base rates, and it"
        remedy = 'Check it with /evaluate, or fit again without "variant".'
        notes.append(Note(WORSE_THAN_BASE_RATES, f"{message} still needs a repair. {remedy}"))
    if was - now or revived:
        message = "A repair that this version's parent needed has ended"
        used = f", and {listing(sorted(revived))} is now used" if revived else ""
        notes.append(Note("repair_ended", f"{message}{used}, so answers may differ sharply."))
    return notes
