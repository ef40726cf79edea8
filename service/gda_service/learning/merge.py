"""Combine stored models and statistics documents into one model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import VARIANTS, Variant
from gda_service.errors import Cause, InvalidError, listing
from gda_service.learning.build_version import ESTIMATION_FIELDS, draft_model, new_classes_note
from gda_service.learning.documents import statistics_from
from gda_service.learning.sizes import check_size, trimmed
from gda_service.schemas.fitting import ClassOptions, ModelOptions
from gda_service.schemas.merging import MergeOptions, MergeRequest, StatisticsDocument
from gda_service.schemas.summary import Selection
from gda_service.schemas.validation import read_options
from gda_service.settings import Limits
from gda_service.store.versions import Draft, Ref, Version
from gda_service.tables.labels import check_same_type, class_positions, label_text
from gda_service.tables.names import find_columns
from gda_service.tables.payload import Payload


@dataclass(frozen=True)
class Part:
    """One source's statistics, with the options that it was fitted with."""

    statistics: Statistics
    options: ModelOptions
    selection: Selection | None
    version: Version | None = None


@dataclass(frozen=True)
class Merge:
    """A merge request whose documents have been checked."""

    sources: list[Ref | Part]
    options: MergeOptions

    def includes(self, name: str) -> bool:
        return any(isinstance(source, Ref) and source.name == name for source in self.sources)

    def draft(self, name: str, load: Callable[[Ref], Part], limits: Limits) -> Draft:
        """Sources are loaded one at a time, so that many need no more memory than two."""
        parts = (load(source) if isinstance(source, Ref) else source for source in self.sources)
        first = leader = next(parts)
        total = own = None
        for number, part in enumerate(chain([first], parts)):
            # If nobody asked for the variant, a simpler source's own will do.
            if first.selection and part.statistics.level < self._variant(leader).level:
                leader = part
            total = self._added(total, part.statistics, number, self._variant(leader), limits)
            if own is None and part.version and part.version.name == name:
                own = part.version
        assert total is not None
        variant, given = self._variant(leader), self._given
        options = first.options.model_copy(update=self._inherited(leader) | given)
        if self.options.drop_classes:
            total, options = _without(total, options, self.options.drop_classes, set(given))
        check_size(limits, variant, *total.means.shape)
        total = total.reduced(variant.level) if "variant" in given else total
        known = own.model.classes if own else first.statistics.classes
        notes = new_classes_note(known, total.classes) + self._overlap_note()
        selection = None if given.keys() - ClassOptions.model_fields else leader.selection
        total = trimmed(total, variant, limits)
        draft = draft_model(total, options, notes, selection=selection, earlier=own)
        return replace(draft, parent=own.number if own else None)

    @property
    def _given(self) -> dict[str, object]:
        names = self.options.model_fields_set & {*ESTIMATION_FIELDS, "variant"}
        return self.options.model_dump(include=names)

    def _variant(self, leader: Part) -> Variant:
        return VARIANTS[self.options.variant or leader.options.variant]

    def _inherited(self, leader: Part) -> dict[str, object]:
        """Its variant and regularisation. What `auto` chose does not carry over to a named one."""
        inherited = leader.options.model_dump(include={"variant", "pooling", "shrinkage"})
        if leader.selection and self.options.variant:
            inherited |= dict.fromkeys({"pooling", "shrinkage"} - {*leader.selection.fixed}, 0.0)
        return inherited

    def _added(
        self,
        total: Statistics | None,
        source: Statistics,
        number: int,
        variant: Variant,
        limits: Limits,
    ) -> Statistics:
        if source.level < variant.level:
            raise _too_coarse(source, number, variant)
        source = self._needed(source, variant, limits)
        if total is None:
            return source
        source = _aligned(source, total)
        check_size(limits, variant, len({*total.classes, *source.classes}), len(total.features))
        return self._needed(total.merged(source), variant, limits)

    def _needed(self, statistics: Statistics, variant: Variant, limits: Limits) -> Statistics:
        # A class can be dropped only while each still has its own scatter.
        if self.options.drop_classes and variant.level:
            return statistics
        return trimmed(statistics, variant, limits)

    def _overlap_note(self) -> list[Note]:
        names = Counter(source.name for source in self.sources if isinstance(source, Ref))
        if repeated := [name for name, count in names.items() if count > 1]:
            message = f"{listing(repeated)} is a source more than once: shared rows count twice."
            return [Note("overlapping_sources", message)]
        return []


def read_merge(payload: Payload) -> Merge:
    request = read_options(MergeRequest, payload.fields(), payload.query)
    if request.variant == "auto":
        raise InvalidError(
            "auto_needs_rows",
            '"auto" cross-validates on rows, and a merge has only statistics. Name a variant.',
        )
    sources = [
        Ref.parse(source) if isinstance(source, str) else _imported(source, number, payload.limits)
        for number, source in enumerate(request.sources)
    ]
    given = request.model_dump(include=request.model_fields_set - {"sources"})
    return Merge(sources, MergeOptions.model_validate(given))


def _too_coarse(source: Statistics, number: int, variant: Variant) -> InvalidError:
    kept = "only the pooled scatter" if source.level else "only variances"
    return InvalidError(
        "statistics_too_coarse",
        f"sources[{number}] kept {kept}, which cannot give {variant.name}. Choose a simpler "
        '"variant", or fit again from the rows.',
        [Cause(("sources", number), f"cannot serve {variant.name}")],
    )


def _imported(document: StatisticsDocument, number: int, limits: Limits) -> Part:
    if document.kind != "diagonal":
        limits.check("max_full_features", len(document.features), "features", "Send fewer.")
    try:
        return Part(statistics_from(document), document.options, document.selection)
    except InvalidError as error:
        causes = [Cause(("sources", number, *loc), message) for loc, message in error.causes]
        raise InvalidError(error.code, f"sources[{number}]: {error.detail}", causes) from None


def _aligned(statistics: Statistics, first: Statistics) -> Statistics:
    check_same_type(statistics.classes, first.classes)
    found = find_columns(first.features, statistics.features)
    if None in found or len(found) != len(statistics.features):
        absent = [name for name, at in zip(first.features, found, strict=True) if at is None]
        extra = np.delete(np.array(statistics.features), [at for at in found if at is not None])
        raise InvalidError(
            "features_differ",
            f"The sources must have the same features, but only some have "
            f"{listing([*absent, *extra.tolist()])}. Fit them all on the same columns.",
        )
    return replace(statistics.with_features(np.array(found)), features=first.features)


def _without(
    total: Statistics, options: ModelOptions, dropped: Sequence[object], given: set[str]
) -> tuple[Statistics, ModelOptions]:
    gone: set[Label] = {
        total.classes[k] for k in class_positions(dropped, total.classes, "drop_classes")
    }
    if len(gone) == len(total.classes):
        raise InvalidError("no_classes", '"drop_classes" names every class. Keep at least one.')
    if total.level is VARIANTS[options.variant].level is ScatterLevel.POOLED:
        raise InvalidError(
            "statistics_too_coarse",
            "A source kept only the pooled scatter, so a class cannot be taken out of it exactly. "
            'Fit again from the rows, or choose a diagonal "variant".',
        )
    texts = set(map(label_text, gone))
    inherited: dict[str, object] = {}
    if isinstance(options.priors, dict) and "priors" not in given:
        inherited["priors"] = {key: p for key, p in options.priors.items() if key not in texts}
    if options.classes and "classes" not in given:
        inherited["classes"] = [
            label for label in options.classes if label_text(label) not in texts
        ]
    kept = [label for label in total.classes if label not in gone]
    return total.with_classes(kept), options.model_copy(update=inherited)
