"""Statistics and options in; a described predictor out. Every fit, update and merge ends here."""

from collections.abc import Iterable, Sequence

from gda_service.budget import Budget
from gda_service.core.blend import Blend
from gda_service.core.diagnostics import diagnose
from gda_service.core.distance_law import distance_law
from gda_service.core.fitting import REPAIR_CODES, fit, log_likelihood, relations_of
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.statistics import Statistics, whole_where_possible
from gda_service.core.traces import scatter_traces
from gda_service.core.types import Label, Note
from gda_service.core.variants import VARIANTS
from gda_service.errors import listing
from gda_service.features.documents import columns_document, gap_counts
from gda_service.features.notes import level_notes
from gda_service.learning.flexible.blending import blend_of
from gda_service.learning.inheritance import still_valid
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import UNTUNED, Tuning
from gda_service.learning.validation.distances import held_out_ranks
from gda_service.learning.validation.losses import WORSE_THAN_BASE_RATES, base_rate_notes
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.prediction.calibration import calibration_document, calibration_from
from gda_service.prediction.decisions import rule_to_store
from gda_service.prediction.predictor import Predictor, covariance_spec, ignored_columns
from gda_service.prediction.priors import resolve_priors
from gda_service.prediction.typicality import Typicality
from gda_service.schemas.fitting import EstimationOptions, ModelOptions
from gda_service.schemas.summary import Description
from gda_service.tables.labels import (
    check_letter_case,
    class_positions,
    every_class,
    find_classes,
    label_text,
    parse_label,
)

ESTIMATION_FIELDS = frozenset(EstimationOptions.model_fields)
# For the covariances' factors and inverses, the kernel and the stored form.
_WORKING_COPIES = 3
# Bounds the arithmetic of seeing whether a repaired model loses to the base rates.
_CHECKING_BUDGET, _FEWEST_CHECKED_ROWS = 2e9, 100


def class_order(present: Iterable[Label], listed: Sequence[object] | None) -> list[Label]:
    """Sorted by label, unless `classes` listed them."""
    classes = sorted(present)
    if listed is None:
        check_letter_case(classes)
        return classes
    kind = type(classes[0])
    unused = [parse_label(label_text(label), kind) for label in _unused(listed, classes)]
    # One that could never be a class, or is listed twice, is an error like any other.
    known = [*classes, *dict.fromkeys(label for label in unused if label is not None)]
    order = class_positions(listed, known, "classes")
    with_rows = [classes[k] for k in order if k < len(classes)]
    every_class(with_rows, classes, "classes")
    return with_rows


def _unused(listed: Sequence[object], classes: Sequence[Label]) -> list[object]:
    return [label for label, k in find_classes(listed, classes) if k is None]


def unused_classes_note(listed: Sequence[object] | None, classes: Sequence[Label]) -> list[Note]:
    if not (unused := _unused(listed or (), classes)):
        return []
    message = f'"classes" lists {listing(unused)}, which has no rows, and so is left out.'
    return [Note("unused_classes", message)]


def in_class_order(statistics: Statistics, listed: Sequence[object] | None) -> Statistics:
    return statistics.with_classes(class_order(statistics.classes, listed))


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
        validation=tuning.validation,
        distance_ranks=ranks,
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
            "n_parameters": model.n_parameters + (blend.n_parameters if blend else 0),
            "calibration": calibration_document(model.calibration, model.classes),
            "dropped_rows": 0,
            "notes": [],
        }
        | untrained
        | training
    )


def new_classes_note(known: Sequence[Label], classes: Sequence[Label]) -> list[Note]:
    new = sorted(set(classes).difference(known))
    return [Note("new_classes", f"New in this version: class {listing(new)}.")] if new else []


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
