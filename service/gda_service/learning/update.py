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
from gda_service.learning.build_version import build_version, new_classes_note
from gda_service.learning.sizes import check_size, kept_level, statistics_bytes, trimmed
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import Tuning
from gda_service.schemas.fitting import TrainingOptions, UpdateOptions
from gda_service.schemas.summary import Description
from gda_service.tables.cell_reader import gap_texts
from gda_service.tables.dataset import Dataset
from gda_service.tables.names import require_columns


def update(base: Trained, dataset: Dataset, options: UpdateOptions, budget: Budget) -> Trained:
    description, statistics = base.predictor.description, base.statistics
    assert statistics is not None
    totals = read_addition(
        dataset, options, description, statistics.level, statistics.basis, budget
    )
    return add_totals(description, statistics, totals, options, budget)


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
    missing, is_automatic = options.missing or base.options.missing, base.selection is not None
    reading = Reading(missing, _encoding_for(base, options), base.classes, is_automatic, basis)
    return accumulate(dataset, reading, [VARIANTS[base.gaussian_variant]], budget, spare=level)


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
    budget: Budget,
) -> Trained:
    (new, notes), variant = totals.checked(base.classes), VARIANTS[base.gaussian_variant]
    width = max(len(statistics.features), len(new.features))
    shape = len({*statistics.classes, *new.classes}), width
    level = kept_level(budget.limits, variant, statistics.level, *shape)
    if not (
        new.encoding.form == statistics.encoding.form
        and new.level >= variant.level
        and new.has_basis_of(statistics)
        and type(new.classes[0]) is type(statistics.classes[0])
    ):
        raise ConflictError(
            "model_changed",
            "The model was refitted in another form while these rows were being read. Send them "
            "again.",
        )
    check_size(budget.limits, variant, *shape)
    budget.reserve(6 * max(statistics_bytes(level, *shape), new.nbytes))
    assert base.options is not None
    total = added(statistics.reduced(level), new, variant, budget.limits)
    notes += new_classes_note(statistics.classes, new.classes)
    return build_version(
        trimmed(total, variant, budget.limits),
        base.options.restated(options),
        [*notes, *change_notes(statistics.encoding, total.encoding)],
        budget,
        dropped_rows=totals.gaps.n_dropped,
        tuning=Tuning.of(base),
        earlier=base,
    )
