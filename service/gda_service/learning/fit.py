"""Fit and update, each in two steps: read the rows into statistics, then draft from those.

Only the second step needs the store's present state, and its cost does not depend on the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import QDA, VARIANTS, Variant
from gda_service.errors import ConflictError
from gda_service.learning.accumulate import GapFilter, accumulate
from gda_service.learning.auto_variant import WITHOUT_EVIDENCE, choose, is_too_small_to_choose
from gda_service.learning.build_version import (
    ESTIMATION_FIELDS,
    draft_model,
    in_class_order,
    new_classes_note,
)
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import check_size, kept_level, trimmed
from gda_service.learning.validation.folds import Sample
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.schemas.fitting import ClassOptions, FitOptions, ModelOptions, UpdateOptions
from gda_service.schemas.summary import Selection
from gda_service.settings import Limits
from gda_service.store.versions import Draft, Version
from gda_service.tables.dataset import read_labelled, row_options, typing_labels
from gda_service.tables.payload import Payload

# Enough to see whether a model loses to the base rates, and a bound on the arithmetic for that.
_CHECKED_ROWS = 1000
_CHECKING_BUDGET = 2e9


@dataclass(frozen=True)
class Training:
    """All that a fit needs once its rows have been read."""

    statistics: Statistics
    options: ModelOptions
    notes: list[Note]
    gaps: GapFilter
    keep_versions: int | None
    selection: Selection | None
    sample: Sample | None  # to try the model on, if it was not cross-validated

    def draft(self) -> Draft:
        return draft_model(
            self.statistics,
            self.options,
            self.notes,
            dropped_rows=self.gaps.n_dropped,
            selection=self.selection,
            sample=self.sample,
        )


@dataclass(frozen=True)
class Addition:
    """All that an update needs once its rows have been read."""

    statistics: Statistics
    options: UpdateOptions
    notes: list[Note]
    gaps: GapFilter

    def draft(self, base: Version, statistics: Statistics, limits: Limits) -> Draft:
        added, variant = self.statistics, base.model.variant
        n_classes = len({*statistics.classes, *added.classes})
        shape = n_classes, len(statistics.features)
        if not (
            added.features == statistics.features
            and added.level >= (level := kept_level(limits, variant, statistics.level, *shape))
            and type(added.classes[0]) is type(statistics.classes[0])
        ):
            raise ConflictError(
                "model_changed",
                f"{base.name} was refitted in another form while these rows were being read. "
                "Send them again.",
            )
        check_size(limits, variant, *shape)
        assert base.description.options is not None
        restated = self.options.model_dump(
            include=set(ClassOptions.model_fields), exclude_none=True
        )
        draft = draft_model(
            statistics.reduced(level).merged(added),
            base.description.options.model_copy(update=restated),
            self.notes + new_classes_note(statistics.classes, added.classes),
            dropped_rows=self.gaps.n_dropped,
            selection=base.description.selection,
            earlier=base,
        )
        return replace(draft, parent=base.number)


@typing_labels
def read_training(payload: Payload) -> Training:
    options, limits = row_options(payload, FitOptions), payload.limits
    gaps, reservoir = GapFilter(options.missing), reservoir_for(options)
    batches = gaps.complete(read_labelled(payload, options))
    statistics = accumulate(batches, possible_variants(options), limits, reservoir)
    return settle(statistics, reservoir, gaps, options, limits)


def possible_variants(options: FitOptions) -> Sequence[Variant]:
    named = VARIANTS.get(options.variant or "")
    return [named] if named else list(VARIANTS.values())


def reservoir_for(options: FitOptions, seed: int = 0) -> Reservoir:
    return Reservoir(_CHECKED_ROWS if options.variant in VARIANTS else MOST_ROWS, seed)


def settle(
    statistics: Statistics | None,
    reservoir: Reservoir,
    gaps: GapFilter,
    options: FitOptions,
    limits: Limits,
) -> Training:
    """Decide what the options left open, now that every row has been seen."""
    notes = gaps.notes(statistics.classes if statistics else ())
    assert statistics is not None
    statistics = in_class_order(statistics, options.classes)
    settled, selection = options.model_dump(include={*ESTIMATION_FIELDS, "variant"}), None
    if options.variant is None and is_too_small_to_choose(statistics, limits):
        settled["variant"] = QDA.name
    elif options.variant not in VARIANTS:
        selection, remarks = choose(statistics, reservoir, options, limits)
        notes += remarks
        settled["variant"] = WITHOUT_EVIDENCE
        if selection:
            settled |= selection.chosen.model_dump(include={"variant", "pooling", "shrinkage"})
    model_options = ModelOptions.model_validate(settled)
    variant, sample = VARIANTS[model_options.variant], None
    if selection is None:
        affordable = _CHECKING_BUDGET / variant.n_parameters(*statistics.means.shape)
        sample = reservoir.sample(statistics, max(affordable, _CHECKED_ROWS / 10))
    statistics = trimmed(statistics, variant, limits)
    return Training(
        statistics, model_options, notes, gaps, options.keep_versions, selection, sample
    )


def read_base(payload: Payload) -> int | str | None:
    """Which version an update goes on from: that decides how its rows are read."""
    return row_options(payload, UpdateOptions).base


def read_addition(
    payload: Payload,
    variant: Variant,
    level: ScatterLevel,
    features: tuple[str, ...],
    classes: tuple[Label, ...],
) -> Addition:
    options = row_options(payload, UpdateOptions)
    gaps = GapFilter(options.missing)
    tables = read_labelled(payload, options, features, classes)
    statistics = accumulate(gaps.complete(tables), [variant], payload.limits, spare=level)
    notes = gaps.notes((*classes, *statistics.classes) if statistics else classes)
    assert statistics is not None
    return Addition(statistics, options.model_copy(update={"weights": None}), notes, gaps)
