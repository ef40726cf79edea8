"""Take rows out of a model: given ones, or those that some of its versions added."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gda_service.budget import Budget
from gda_service.core.encoding import Encoding
from gda_service.core.statistics import Statistics
from gda_service.core.subtraction import Rounding, nothing_left, subtracted, with_exact_zeros
from gda_service.core.types import Note
from gda_service.errors import ConflictError
from gda_service.features.recoding import Recoding, combined, common_encoding, recoded
from gda_service.learning.accumulate import Totals
from gda_service.learning.build_version import build_version
from gda_service.learning.classes import lost_classes_note, options_for
from gda_service.learning.merge import OPERATIONS_PER_BYTE
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import Tuning
from gda_service.learning.update import model_changed
from gda_service.schemas.fitting import RemoveOptions
from gda_service.schemas.summary import Description, Forgetting

# The two sides, their difference, and the temporaries of tidying it.
_WORKING_COPIES = 10


def remove_rows(
    base: Description,
    statistics: Statistics,
    totals: Totals,
    options: RemoveOptions,
    budget: Budget,
) -> Trained:
    rows, notes = totals.checked(base.classes)
    if statistics.is_decayed and options.weights is None:
        raise ConflictError(
            "weights_have_decayed",
            'Since "decay", this model\'s rows weigh less than they did. Remove them by '
            '"versions", or give the "weights" that they have now.',
        )
    if rows.level < statistics.level or not rows.can_join(statistics):
        raise model_changed()
    rows.check_range()
    budget.reserve(_WORKING_COPIES * statistics.nbytes)
    rest = _difference(statistics, rows.reduced(statistics.level))
    return _built(base, rest, options, notes, budget, totals.gaps.n_dropped)


def remove_versions(
    base: Description,
    statistics: Statistics,
    terms: Mapping[int, float],  # from `terms_without`
    load: Callable[[int], Statistics],
    options: RemoveOptions,
    budget: Budget,
) -> Trained:
    budget.reserve(_WORKING_COPIES * statistics.nbytes)
    work = OPERATIONS_PER_BYTE * statistics.nbytes * len(terms)
    budget.spend(work, 'List fewer "versions" at once.')
    sides: dict[bool, Statistics] = {}
    for number, factor in terms.items():
        term = load(number)
        term = (term if statistics.basis else term.with_parts(())).reduced(statistics.level)
        if term.level < statistics.level or not term.can_join(statistics):
            raise ConflictError(
                "version_differs",
                f"A merge has changed the model's form since version {number}, so that cannot be "
                "subtracted. Send the rows instead.",
            )
        parts = [each for each in (sides.get(factor > 0), term.scaled(abs(factor))) if each]
        sides[factor > 0] = combined(parts, _encoding_of(parts, statistics.encoding))
    if True not in sides:
        raise nothing_left()
    rest = _difference(sides[True], sides[False]) if False in sides else sides[True]
    encoding = replace(rest.encoding, na_values=statistics.encoding.na_values)
    rest = replace(rest, encoding=encoding, is_decayed=statistics.is_decayed)
    return _built(base, rest, options, [], budget)


def _encoding_of(parts: Sequence[Statistics], model: Encoding) -> Encoding:
    """With all their levels and gaps, except that what the model pools stays pooled."""
    columns = zip(model.columns, common_encoding(parts).columns, strict=True)
    chosen = (replace(own, has_gaps=new.has_gaps) if own.is_pooled else new for own, new in columns)
    return replace(model, columns=tuple(chosen))


def _difference(whole: Statistics, part: Statistics) -> Statistics:
    encoding = _encoding_of([whole, part], whole.encoding)
    rest, rounding = subtracted(recoded(whole, encoding), recoded(part, encoding))
    parts = {
        name: subtracted(each, part.parts[name], is_bounded=True)[0]
        for name, each in whole.parts.items()
    }
    # Levels and gaps that no row has any longer go, and each fill becomes the mean of the rest.
    rest = combined([replace(rest, parts=parts)])
    if rest.encoding.columns == encoding.columns:
        return rest
    return with_exact_zeros(rest, _recoded_rounding(rounding, Recoding(encoding, rest.encoding)))


def _recoded_rounding(rounding: Rounding, recoding: Recoding) -> Rounding:
    means, squares = map(recoding.moved, rounding)
    change = np.abs(recoding.fills - recoding.old_fills)
    means[:, recoding.refilled] += change * means[:, recoding.indicators]
    squares[:, recoding.refilled] += change**2 * squares[:, recoding.indicators]
    return Rounding(means, squares)


def _built(
    base: Description,
    rest: Statistics,
    given: RemoveOptions,
    notes: list[Note],
    budget: Budget,
    dropped_rows: int = 0,
) -> Trained:
    assert base.options is not None
    lost = set(base.classes).difference(rest.classes)
    return build_version(
        rest,
        options_for(base.options, lost).restated(given),
        notes + lost_classes_note(lost),
        budget,
        dropped_rows=dropped_rows,
        tuning=Tuning.of(base),
        earlier=base,
        forgetting=Forgetting(removed_versions=given.versions),
    )
