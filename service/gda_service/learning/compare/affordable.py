"""Which variants a comparison can afford, within the limits on memory and arithmetic."""

import math
from collections.abc import Sequence

from gda_service.budget import Budget
from gda_service.core.types import Note
from gda_service.core.variants import VARIANTS, Variant
from gda_service.errors import LimitError
from gda_service.learning.flexible.choose_basis import MOST_WAVES
from gda_service.learning.sizes import check_size, statistics_bytes
from gda_service.learning.validation.folds import Sample
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.prediction.tally import OPERATIONS_PER_CELL, Tally

# Every fold's statistics are held at once; they may take this many times the largest model.
_MODELS_IN_MEMORY = 4
# A fit that cross-validates itself scores up to this many candidates, and factorises as often as
# this many plain fits.
_CANDIDATES, _FITS = 70, 30


def affordable(
    named: Sequence[str], sample: Sample, n_folds: int, budget: Budget, notes: list[Note]
) -> list[Variant]:
    """Those named, or else all. One over a limit is an error if it was named, and else skipped."""
    (n_rows, n_features), n_classes = sample.values.shape, len(sample.classes)
    n_folds, limits = min(n_folds, n_rows), budget.limits
    variants = []
    for variant in (VARIANTS[name] for name in dict.fromkeys(named or VARIANTS)):
        work = _operations(variant, sample, n_folds)
        memory = n_folds * variant.stored_bytes(n_classes, n_features) / 2 / _MODELS_IN_MEMORY
        try:
            check_size(limits, variant, n_classes, n_features)
            remedy = f'Leave {variant.name} out of "variants", or use fewer "folds".'
            limits.check("max_model_bytes", memory, "bytes for each quarter of the folds", remedy)
            limits.check("max_operations", work, "floating-point operations", remedy)
            variants.append(variant)
        except LimitError as error:
            if named or not variant.level:
                raise
            notes.append(Note("variant_skipped", f"Left out {variant.name}. {error.detail}"))
    return variants


def spend_on_nested(
    variant: Variant, is_flexible: bool, sample: Sample, n_folds: int, budget: Budget
) -> None:
    """For fits that cross-validate themselves in each fold. `variant` is their largest."""
    (n_rows, n_features), n_classes = sample.values.shape, len(sample.classes)
    n_folds, matrices = min(n_folds, n_rows), variant.level.matrices(n_classes)
    full = matrices * n_features**2 * (3 * _FITS * n_features + 2 * n_rows)
    scores = _CANDIDATES * n_classes * min(n_rows, MOST_ROWS) * (OPERATIONS_PER_CELL + n_features)
    full += (
        is_flexible * 2 * MOST_WAVES**2 * (n_rows + 2 * min(n_rows, MOST_ROWS) + 10 * MOST_WAVES)
    )
    remedy = 'Use fewer "folds", or leave out "auto", "flexible" and "calibrate".'
    budget.spend(n_folds * (full + scores + 100 * sample.values.size), remedy)


def _operations(variant: Variant, sample: Sample, n_folds: int) -> float:
    (n_rows, n_features), n_classes = sample.values.shape, len(sample.classes)
    n_folds, matrices = min(n_folds, n_rows), variant.level.matrices(n_classes)
    full = matrices * n_features**2 * (3 * n_features * n_folds + 2 * n_rows)
    return float(
        full
        + n_classes * (n_features + 100) * (4 * n_rows + 200 * n_folds)
        + OPERATIONS_PER_CELL * n_classes * n_rows
    )


def working_bytes(sample: Sample, variants: Sequence[Variant], n_folds: int) -> float:
    """Each fold's statistics and their partial sums, every variant's fit, and the rows."""
    (n_rows, n_features), n_classes = sample.values.shape, len(sample.classes)
    level, n_folds = max(variant.level for variant in variants), min(n_folds, n_rows)
    statistics = (n_folds + math.log2(n_folds) + 4) * statistics_bytes(level, n_classes, n_features)
    models = [variant.stored_bytes(n_classes, n_features) for variant in variants]
    tallies = (len(variants) + 1) * Tally.working_bytes(n_classes, n_rows * n_classes)
    return tallies + statistics + 2 * sum(models) + 3 * max(models) + 3 * sample.values.nbytes
