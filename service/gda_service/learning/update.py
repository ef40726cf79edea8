"""Add rows to a model, in two steps: read them into totals, then build from the sum.

Only the second step needs the model's statistics, and its cost does not depend on the rows.
"""

from gda_service.budget import Budget
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.variants import VARIANTS
from gda_service.errors import ConflictError
from gda_service.learning.accumulate import Totals, accumulate
from gda_service.learning.build_version import build_version, new_classes_note
from gda_service.learning.sizes import check_size, kept_level, statistics_bytes
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import Tuning
from gda_service.schemas.fitting import UpdateOptions
from gda_service.schemas.summary import Description
from gda_service.tables.dataset import Dataset


def update(base: Trained, dataset: Dataset, options: UpdateOptions, budget: Budget) -> Trained:
    description, statistics = base.predictor.description, base.statistics
    assert statistics is not None
    totals = read_addition(dataset, options, description, statistics.level, budget)
    return add_totals(description, statistics, totals, options, budget)


def read_addition(
    dataset: Dataset, options: UpdateOptions, base: Description, level: ScatterLevel, budget: Budget
) -> Totals:
    """`level` is that of the statistics that these will be added to."""
    variants = [VARIANTS[base.variant]]
    return accumulate(dataset, options.missing, variants, budget, spare=level, base=base)


def add_totals(
    base: Description,
    statistics: Statistics,
    totals: Totals,
    options: UpdateOptions,
    budget: Budget,
) -> Trained:
    (added, notes), variant = totals.checked(base.classes), VARIANTS[base.variant]
    shape = len({*statistics.classes, *added.classes}), len(statistics.features)
    level = kept_level(budget.limits, variant, statistics.level, *shape)
    if not (
        added.features == statistics.features
        and added.level >= level
        and type(added.classes[0]) is type(statistics.classes[0])
    ):
        raise ConflictError(
            "model_changed",
            "The model was refitted in another form while these rows were being read. Send them "
            "again.",
        )
    check_size(budget.limits, variant, *shape)
    budget.reserve(6 * statistics_bytes(level, *shape))
    assert base.options is not None
    return build_version(
        statistics.reduced(level).merged(added),
        base.options.restated(options),
        notes + new_classes_note(statistics.classes, added.classes),
        budget,
        dropped_rows=totals.gaps.n_dropped,
        tuning=Tuning.of(base),
        earlier=base,
    )
