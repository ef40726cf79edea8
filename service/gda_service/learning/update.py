"""Add rows to a model, in two steps: read them into totals, then build from the sum.

Only the second step needs the model's statistics, and its cost does not depend on the rows.
"""

from gda_service.budget import Budget
from gda_service.core.basis import Basis
from gda_service.core.encoding import Encoding
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.variants import VARIANTS
from gda_service.errors import ConflictError, InvalidError, listing
from gda_service.features.documents import encoding_from
from gda_service.features.notes import change_notes
from gda_service.learning.accumulate import Reading, Totals, accumulate, added
from gda_service.learning.build_version import build_version
from gda_service.learning.classes import lost_classes_note, new_classes_note, options_for
from gda_service.learning.decay import without_faded
from gda_service.learning.novel_rows import JUDGED_ROWS, novel_rows_note
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import check_size, kept_level, statistics_bytes, trimmed
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import Tuning
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.fitting import RemoveOptions, TrainingOptions, UpdateOptions
from gda_service.schemas.summary import Description, Forgetting
from gda_service.tables.cell_reader import gap_texts
from gda_service.tables.dataset import Dataset
from gda_service.tables.names import require_columns


def update(base: Trained, dataset: Dataset, options: UpdateOptions, budget: Budget) -> Trained:
    description, statistics = base.predictor.description, base.statistics
    assert statistics is not None
    totals = read_addition(
        dataset, options, description, statistics.level, statistics.basis, budget
    )
    return add_totals(description, statistics, totals, options, base.predictor, budget)


def read_addition(
    dataset: Dataset,
    options: TrainingOptions,
    base: Description,
    level: ScatterLevel,
    basis: Basis | None,
    budget: Budget,
) -> Totals:
    """`level` and `basis` are those of the statistics that these will be added to."""
    assert base.options is not None
    # A marker that has got into a model must be able to come out again.
    refuses_markers = base.selection is not None and not isinstance(options, RemoveOptions)
    missing = options.missing or base.options.missing
    reading = Reading(missing, _encoding_for(base, options), base.classes, refuses_markers, basis)
    reservoir = Reservoir(JUDGED_ROWS) if isinstance(options, UpdateOptions) else None
    return accumulate(dataset, reading, [VARIANTS[base.gaussian_variant]], budget, reservoir, level)


def _encoding_for(base: Description, options: TrainingOptions) -> Encoding:
    markers = base.na_values
    if options.na_values is not None:
        markers = list(dict.fromkeys([*(markers or ()), *options.na_values]))
    encoding = encoding_from(base.features, base.columns, markers)
    where = 'the model, which "categorical" names'
    listed = require_columns(options.categorical or (), encoding.names, where, ("categorical",))
    if numbers := [encoding.names[j] for j in listed if encoding.columns[j].size]:
        raise InvalidError(
            "not_a_category",
            f'The model has {listing(numbers)} as numbers. Leave it out of "categorical", or fit '
            "again on all the rows.",
        )
    marks = gap_texts(options.na_values)
    if marks and (
        clash := [
            n
            for n, c in zip(encoding.names, encoding.columns, strict=True)
            if marks & c.codes_by_key.keys()
        ]
    ):
        raise InvalidError(
            "marker_is_a_level",
            f'"na_values" lists what the model has as a level of {listing(clash)}. Leave it out, '
            "or fit again on all the rows.",
        )
    return encoding


def add_totals(
    base: Description,
    statistics: Statistics,
    totals: Totals,
    options: UpdateOptions,
    predictor: Predictor,
    budget: Budget,
) -> Trained:
    """`predictor` is the version that the rows were read for, which `base` may have overtaken."""
    (new, notes), variant = totals.checked(base.classes), VARIANTS[base.gaussian_variant]
    width = max(len(statistics.features), len(new.features))
    shape = len({*statistics.classes, *new.classes}), width
    level = kept_level(budget.limits, variant, statistics.level, *shape)
    if new.level < variant.level or not new.can_join(statistics):
        raise model_changed()
    check_size(budget.limits, variant, *shape)
    budget.reserve(6 * max(statistics_bytes(level, *shape), new.nbytes))
    assert base.options is not None
    remarks = novel_rows_note(predictor, statistics, totals, budget)
    total = added(statistics.reduced(level).decayed(options.decay), new, variant, budget.limits)
    total, faded = without_faded(total)
    notes += new_classes_note(statistics.classes, new.classes) + lost_classes_note(faded)
    return build_version(
        trimmed(total, variant, budget.limits),
        options_for(base.options, faded).restated(options),
        [*notes, *change_notes(statistics.encoding, total.encoding), *remarks],
        budget,
        dropped_rows=totals.gaps.n_dropped,
        tuning=Tuning.of(base),
        earlier=base,
        forgetting=Forgetting(decay=options.decay),
    )


def model_changed() -> ConflictError:
    return ConflictError(
        "model_changed",
        "The model was refitted in another form while these rows were being read. Send them again.",
    )
