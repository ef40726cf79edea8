"""Combine the statistics of several models into one model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from gda_service.budget import Budget
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import VARIANTS, Variant
from gda_service.errors import Cause, InvalidError, listing
from gda_service.features.recoding import combined
from gda_service.learning.accumulate import added
from gda_service.learning.build_version import build_version
from gda_service.learning.classes import lost_classes_note, new_classes_note, options_for
from gda_service.learning.decay import without_faded
from gda_service.learning.documents import statistics_from
from gda_service.learning.sizes import check_size, statistics_bytes, trimmed
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import Tuning
from gda_service.schemas.fitting import ModelOptions
from gda_service.schemas.merging import MergeOptions, StatisticsDocument
from gda_service.schemas.summary import Description, Forgetting
from gda_service.settings import Limits
from gda_service.tables.labels import check_same_type, class_positions
from gda_service.tables.names import find_columns, fold

# Loading, checking and adding one byte of statistics, in floating-point operations.
OPERATIONS_PER_BYTE = 50
FEWER_SOURCES = "Merge fewer sources at once, and then merge the results."
# A source as it was stored and as it is used, the total before and after, and temporaries.
_WORKING_COPIES = 8


@dataclass(frozen=True)
class Part:
    """One source's statistics, with the options that it was fitted with."""

    statistics: Statistics
    options: ModelOptions
    tuning: Tuning
    earlier: Description | None = None  # if it is a version of the model that the merge is for


def merge(
    parts: Iterable[Part], given: MergeOptions, notes: Sequence[Note], budget: Budget
) -> Trained:
    """`parts` are taken one at a time, so that many need no more memory than two."""
    limits, parts = budget.limits, iter(parts)
    first = leader = next(parts)
    total = earlier = None
    stays_flexible = _stays_flexible(first, given)
    given = given.model_copy(update={"variant": None}) if stays_flexible else given
    for number, part in enumerate(chain([first], parts)):
        # If nobody asked for the variant, a simpler source's own will do.
        if first.tuning.selection and part.statistics.level < _variant(given, leader).level:
            leader = part
        source = part.statistics if given.variant is None else part.statistics.with_parts(())
        source = source if number else source.decayed(given.decay)
        if given.variant is None:
            _check_basis(part, first, number)
        total = _added(total, source, number, _variant(given, leader), given, budget)
        earlier = earlier or part.earlier
    assert total is not None
    variant = _variant(given, leader)
    options = first.options.model_copy(update=_inherited(given, leader))
    if given.drop_classes:
        gone = _dropped_classes(total, given.drop_classes, variant)
        total = combined([total.with_classes([c for c in total.classes if c not in gone])])
        options = options_for(options, gone)
    total, faded = without_faded(total)
    options = options_for(options, faded).restated(given)
    check_size(limits, variant, *total.means.shape)
    total = total.reduced(variant.level) if given.variant else total
    known = earlier.classes if earlier else first.statistics.classes
    tuning, remarks = _tuning(leader, given, options)
    return build_version(
        trimmed(total, variant, limits),
        options,
        [*new_classes_note(known, total.classes), *lost_classes_note(faded), *notes, *remarks],
        budget,
        tuning=tuning,
        earlier=earlier,
        forgetting=Forgetting(
            decay=given.decay if first.earlier else None, dropped_classes=bool(given.drop_classes)
        ),
    )


def part_of_document(document: StatisticsDocument, number: int, limits: Limits) -> Part:
    try:
        return Part(statistics_from(document, limits), document.options, Tuning.of(document))
    except InvalidError as error:
        causes = [Cause(("sources", number, *loc), message) for loc, message in error.causes]
        raise InvalidError(error.code, f"sources[{number}]: {error.detail}", causes) from None


def _stays_flexible(first: Part, given: MergeOptions) -> bool:
    if given.variant == "flexible" and not first.tuning.flexible:
        raise InvalidError(
            "flexible_needs_rows",
            '"flexible" is chosen on rows, and a model keeps only statistics. Fit it again.',
        )
    return bool(first.tuning.flexible) and given.variant in (None, "flexible")


def _check_basis(part: Part, first: Part, number: int) -> None:
    basis, names = part.statistics.basis, part.statistics.encoding.names
    is_in_order = basis is None or list(map(fold, names)) == [
        *map(fold, first.statistics.encoding.names)
    ]
    if not (is_in_order and part.statistics.has_basis_of(first.statistics)):
        raise InvalidError(
            "encodings_differ",
            f"sources[{number}] and sources[0] do not share a flexible model's encoding. Fit one, "
            'and the others with "like" naming it; or name a plain "variant" for the merge.',
            [Cause(("sources", number), "has another encoding")],
        )


def _variant(given: MergeOptions, leader: Part) -> Variant:
    return VARIANTS[given.variant or leader.options.variant]


def _inherited(given: MergeOptions, leader: Part) -> dict[str, object]:
    """Its variant and regularisation. What `auto` chose does not carry over to a named one."""
    inherited = leader.options.model_dump(include={"variant", "pooling", "shrinkage"})
    if (selection := leader.tuning.selection) and given.variant:
        inherited |= dict.fromkeys({"pooling", "shrinkage"} - {*selection.fixed}, 0.0)
    return inherited


def _tuning(leader: Part, given: MergeOptions, options: ModelOptions) -> tuple[Tuning, list[Note]]:
    """What was found for one covariance says nothing of another."""
    names = "variant", "estimator", "pooling", "shrinkage"
    is_refit = any(getattr(options, name) != getattr(leader.options, name) for name in names)
    if is_refit and leader.tuning.flexible and not given.variant:
        raise InvalidError(
            "flexible_needs_rows",
            "A flexible model's parts were weighed under its own estimator, pooling and shrinkage. "
            'Leave those out, or fit again from the rows, or name a plain "variant".',
        )
    is_refit |= bool(given.variant and leader.tuning.flexible)
    tuning = Tuning(autocorrelations=leader.tuning.autocorrelations) if is_refit else leader.tuning
    if given.variant:
        tuning = tuning._replace(selection=None)
    if given.calibrate and not tuning.calibration:
        raise InvalidError(
            "calibration_needs_rows",
            "Calibration cross-validates on rows, and a model keeps only statistics. Leave "
            '"calibrate" out, or fit again from the rows.',
        )
    if given.calibrate is False and tuning.calibration:
        return tuning.uncalibrated(), []
    if leader.tuning.calibration and is_refit and given.calibrate is None:
        message = "The calibration was for other options, so this version has none."
        return tuning, [Note("calibration_dropped", f'{message} For one, fit with "calibrate".')]
    return tuning, []


def _added(
    total: Statistics | None,
    source: Statistics,
    number: int,
    variant: Variant,
    given: MergeOptions,
    budget: Budget,
) -> Statistics:
    def needed(statistics: Statistics) -> Statistics:
        # A class can be dropped only while each still has its own scatter.
        keeps_all = given.drop_classes and variant.level
        return statistics if keeps_all else trimmed(statistics, variant, budget.limits)

    if source.level < variant.level:
        raise _too_coarse(source, number, variant)
    source = needed(source)
    if total is None:
        return source
    source = _aligned(source, total)
    shape = len({*total.classes, *source.classes}), max(len(total.features), len(source.features))
    check_size(budget.limits, variant, *shape)
    size = statistics_bytes(min(total.level, source.level), *shape)
    size += sum(part.nbytes for part in source.parts.values())
    budget.reserve(_WORKING_COPIES * size)
    budget.spend(OPERATIONS_PER_BYTE * size, FEWER_SOURCES)
    return needed(added(total, source, variant, budget.limits))


def _too_coarse(source: Statistics, number: int, variant: Variant) -> InvalidError:
    kept = "only the pooled scatter" if source.level else "only variances"
    return InvalidError(
        "statistics_too_coarse",
        f"sources[{number}] kept {kept}, which cannot give {variant.name}. Choose a simpler "
        '"variant", or fit again from the rows.',
        [Cause(("sources", number), f"cannot serve {variant.name}")],
    )


def _aligned(statistics: Statistics, first: Statistics) -> Statistics:
    check_same_type(statistics.classes, first.classes)
    names, own = first.encoding.names, statistics.encoding
    found = [at for at in find_columns(names, own.names) if at is not None]
    if not len(names) == len(found) == len(own.names):
        shared = {fold(own.names[at]) for at in found}
        differing = [name for name in (*names, *own.names) if fold(name) not in shared]
        raise InvalidError(
            "features_differ",
            f"The sources must have the same features, but only some have {listing(differing)}. "
            "Fit them all on the same columns.",
        )
    encoding = replace(own, names=names, columns=tuple(own.columns[at] for at in found))
    pairs = zip(encoding.form, first.encoding.form, strict=True)
    if differing := [mine[0] for mine, theirs in pairs if mine != theirs]:
        raise InvalidError(
            "features_differ",
            f"The sources hold different kinds of value in {listing(differing)}. Fit them all with "
            'the same "categorical", and vectors of one length.',
        )
    order = np.argsort(np.argsort(found)[own.owners], kind="stable")
    return replace(statistics.with_features(order), encoding=encoding)


def _dropped_classes(total: Statistics, dropped: Sequence[object], variant: Variant) -> set[Label]:
    gone: set[Label] = {
        total.classes[k] for k in class_positions(dropped, total.classes, "drop_classes")
    }
    if len(gone) == len(total.classes):
        raise InvalidError("no_classes", '"drop_classes" names every class. Keep at least one.')
    if total.basis:
        raise InvalidError(
            "flexible_needs_rows",
            "A flexible model's parts pool their classes, so one cannot be dropped. Send its rows "
            'to /remove, or name a plain "variant".',
        )
    if total.level is variant.level is ScatterLevel.POOLED:
        raise InvalidError(
            "statistics_too_coarse",
            "A source kept only the pooled scatter, so a class cannot be taken out of it exactly. "
            'Fit again from the rows, or choose a diagonal "variant".',
        )
    return gone
