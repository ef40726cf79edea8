"""Fit and update, each in two steps: read the rows into statistics, then draft from those.

Only the second step needs the store's present state, and its cost does not depend on the rows.
"""

from dataclasses import dataclass, replace

from gda_service.core.statistics import Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import QDA, VARIANTS, Variant
from gda_service.errors import ConflictError
from gda_service.operations.choosing import choose, doubt_about_qda
from gda_service.operations.drafting import ESTIMATION_FIELDS, draft_model, new_classes_note
from gda_service.operations.gathering import Gaps, gather
from gda_service.operations.sizes import check_size
from gda_service.schemas.fitting import ClassOptions, FitOptions, ModelOptions, UpdateOptions
from gda_service.schemas.summary import Selection
from gda_service.settings import Limits
from gda_service.tables.payload import Payload
from gda_service.tables.reading import read_labelled, row_options, typing_labels
from gda_service.versions import Draft, Version


@dataclass(frozen=True)
class Training:
    """All that a fit needs once its rows have been read."""

    statistics: Statistics
    options: ModelOptions
    notes: list[Note]
    gaps: Gaps
    keep_versions: int | None
    selection: Selection | None

    def draft(self) -> Draft:
        return draft_model(
            self.statistics,
            self.options,
            self.notes,
            dropped_rows=self.gaps.n_dropped,
            selection=self.selection,
        )


@dataclass(frozen=True)
class Addition:
    """All that an update needs once its rows have been read."""

    statistics: Statistics
    options: UpdateOptions
    notes: list[Note]
    gaps: Gaps

    def suits(self, statistics: Statistics) -> bool:
        """Whether the rows were read in the form that those statistics have."""
        added = self.statistics
        return (
            added.features == statistics.features
            and added.detail >= statistics.detail
            and type(added.classes[0]) is type(statistics.classes[0])
        )

    def draft(self, base: Version, statistics: Statistics, limits: Limits) -> Draft:
        added = self.statistics
        if not self.suits(statistics):
            raise ConflictError(
                "model_changed",
                f"{base.name} was refitted in another form while these rows were being read. "
                "Send them again.",
            )
        n_classes = len({*statistics.classes, *added.classes})
        check_size(limits, base.model.variant, n_classes, len(added.features))
        assert base.description.options is not None
        restated = self.options.model_dump(
            include=set(ClassOptions.model_fields), exclude_none=True
        )
        draft = draft_model(
            statistics.merged(added),
            base.description.options.model_copy(update=restated),
            self.notes + new_classes_note(statistics.classes, added.classes),
            dropped_rows=self.gaps.n_dropped,
            selection=base.description.selection,
            earlier=base,
        )
        return replace(draft, parent=base.number)


@typing_labels
def read_training(payload: Payload) -> Training:
    options = row_options(payload, FitOptions)
    named, gaps = VARIANTS.get(options.variant or ""), Gaps(options.missing)
    # Until a variant is chosen, keep as much as the limits allow.
    variants = [named] if named else list(VARIANTS.values())
    statistics = gather(gaps.complete(read_labelled(payload, options)), variants, payload.limits)
    notes = gaps.notes(statistics.classes if statistics else ())
    assert statistics is not None
    settled = options.model_dump(include=set(ESTIMATION_FIELDS)) | {"variant": (named or QDA).name}
    selection = None
    if not named:
        doubt = options.variant is None and doubt_about_qda(statistics, gaps, payload.limits)
        if options.variant == "auto" or doubt:
            choice = choose(payload, options, statistics, gaps)
            settled |= choice.options
            selection, statistics = choice.selection, choice.statistics
            notes += choice.notes(doubt or None)
    model_options = ModelOptions.model_validate(settled)
    return Training(statistics, model_options, notes, gaps, options.keep_versions, selection)


def read_base(payload: Payload) -> int | str | None:
    """Which version an update goes on from: that decides how its rows are read."""
    return row_options(payload, UpdateOptions).base


def read_addition(
    payload: Payload, variant: Variant, features: tuple[str, ...], classes: tuple[Label, ...]
) -> Addition:
    options = row_options(payload, UpdateOptions)
    gaps = Gaps(options.missing)
    tables = read_labelled(payload, options, features, classes)
    statistics = gather(gaps.complete(tables), [variant], payload.limits)
    notes = gaps.notes((*classes, *statistics.classes) if statistics else classes)
    assert statistics is not None
    return Addition(statistics, options.model_copy(update={"weights": None}), notes, gaps)
