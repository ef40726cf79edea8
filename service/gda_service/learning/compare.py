"""Cross-validate the variants on labelled rows, which are held in memory."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gda_service.budget import Budget
from gda_service.core.fitting import Fit, fit, log_likelihood
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.types import Ints, Label, Note
from gda_service.core.variants import VARIANTS, Variant
from gda_service.errors import InvalidError, LimitError, counted
from gda_service.learning.build_version import class_order
from gda_service.learning.sizes import check_size, statistics_bytes
from gda_service.learning.validation.folds import Sample, cross_validate, stratified_folds
from gda_service.learning.validation.leave_one_out import NoClosedFormError, leave_one_out
from gda_service.prediction.evaluation import FEWER_CLASSES, results_of, scope_of
from gda_service.prediction.predictor import covariance_spec
from gda_service.prediction.priors import resolve_priors
from gda_service.prediction.tally import Tally
from gda_service.schemas.evaluation import CompareOptions
from gda_service.tables.batches import Batch, GapFilter
from gda_service.tables.dataset import Dataset, Meter

_FOLDS_IN_PLACE_OF_LOO = 10
# Every fold's statistics are held at once; they may take this many times the largest model.
_MODELS_IN_MEMORY = 4


def compare(dataset: Dataset, options: CompareOptions, budget: Budget) -> dict[str, Any]:
    def read() -> tuple[GapFilter, list[Batch]]:
        gaps = GapFilter(options.missing)
        return gaps, _within_limit(gaps.complete(dataset.labelled(Meter(budget))), budget)

    gaps, batches = dataset.inferring_label_type(read)
    present = {label for batch in batches for label in batch.classes}
    notes = gaps.notes(list(present))
    sample, groups = _as_sample(Batch.joined(batches), class_order(present, options.classes))
    n_folds = _FOLDS_IN_PLACE_OF_LOO if options.folds == "loo" else options.folds
    variants = _affordable(options, sample, n_folds, budget, notes)
    budget.reserve(_working_bytes(sample, variants, n_folds))
    statistics = sample.statistics(max(variant.level for variant in variants))
    priors = resolve_priors(options.priors, sample.classes)
    specs = [covariance_spec(options, variant) for variant in variants]
    fits: dict[CovarianceSpec, Fit] = {}
    for spec in specs:
        fits[spec] = fit(statistics, spec, priors, budget.checkpoint)
    tallies: dict[CovarianceSpec, Tally] = {}
    extras: dict[CovarianceSpec, dict[str, Any]] = {
        r: {"folds": "loo", "notes": list(fits[r].repairs)} for r in specs
    }
    for spec in specs if options.folds == "loo" else ():
        try:
            if groups is not None:
                raise NoClosedFormError("groups must stay together")
            tallies[spec] = _left_out(fits[spec], statistics, spec, sample, budget)
        except NoClosedFormError as reason:
            message = (
                f"Leave-one-out has no exact closed form here, as {reason}; used {n_folds} folds."
            )
            extras[spec]["notes"].append(Note("folds_instead_of_loo", message))
    if rest := [spec for spec in specs if spec not in tallies]:
        folds = stratified_folds(sample.codes, groups, n_folds, options.seed)
        if len(folds) < 2:
            raise InvalidError(
                "too_few_rows", "Cross-validation needs two rows, or groups. Send more."
            )
        tallies |= zip(
            rest,
            cross_validate(sample, folds, rest, fits[rest[0]].model.priors, budget),
            strict=True,
        )
        for spec in rest:
            extras[spec]["folds"] = len(folds)

    best = min(specs, key=lambda spec: (round(tallies[spec].errors, 6), tallies[spec].log_loss))
    if unwinnable := max(tally.unwinnable for tally in tallies.values()):
        message = "had no other row of its class to learn from: errors, but not in log_loss."
        notes.append(Note("unseen_class", f"{counted(unwinnable, 'held-out row')} {message}"))
    return {
        "best": best.variant.name,
        "baseline_accuracy": statistics.counts.max() / statistics.total,
        **scope_of(tallies[best], gaps, sample.classes, notes),
        "items": [_item(fits[r], statistics, tallies[r], **extras[r]) for r in specs],
    }


def _within_limit(batches: Iterable[Batch], budget: Budget) -> list[Batch]:
    """Cross-validation needs every row at hand."""
    kept, cells = [], 0
    for batch in batches:
        cells += batch.values.size
        budget.limits.check(
            "max_request_cells", cells, "cells to compare on", "Send a sample of the rows."
        )
        budget.reserve(2 * 8 * cells)
        kept.append(batch)
    return kept


def _as_sample(batch: Batch, classes: Sequence[Label]) -> tuple[Sample, Ints | None]:
    """The rows, and the number of each one's group."""
    sample = Sample.of_batch(batch, classes)
    if batch.groups is None:
        return sample, None
    numbers: dict[object, int] = {}
    groups = [numbers.setdefault(group, len(numbers)) for group in batch.groups]
    if None in numbers:
        raise InvalidError("missing_value", 'The "groups" column has gaps. Give each row a group.')
    return sample, np.array(groups)


def _affordable(
    options: CompareOptions, sample: Sample, n_folds: int, budget: Budget, notes: list[Note]
) -> list[Variant]:
    """The variants to compare. One over a limit is an error if it was named, and else skipped."""
    named: Sequence[str] = options.variants or [
        name for name in VARIANTS if name == options.variant
    ]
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
    budget.reserve_reply(len(variants) * n_classes**2, FEWER_CLASSES)
    return variants


def _operations(variant: Variant, sample: Sample, n_folds: int) -> float:
    (n_rows, n_features), n_classes = sample.values.shape, len(sample.classes)
    n_folds, matrices = min(n_folds, n_rows), variant.level.matrices(n_classes)
    full = matrices * n_features**2 * (3 * n_features * n_folds + 2 * n_rows)
    return float(full + n_classes * (n_features + 100) * (4 * n_rows + 200 * n_folds))


def _working_bytes(sample: Sample, variants: Sequence[Variant], n_folds: int) -> float:
    """Each fold's statistics and their partial sums, every variant's fit, and the rows."""
    (n_rows, n_features), n_classes = sample.values.shape, len(sample.classes)
    level, n_folds = max(variant.level for variant in variants), min(n_folds, n_rows)
    statistics = (n_folds + math.log2(n_folds) + 4) * statistics_bytes(level, n_classes, n_features)
    models = [variant.stored_bytes(n_classes, n_features) for variant in variants]
    return statistics + 2 * sum(models) + 3 * max(models) + 3 * sample.values.nbytes


def _left_out(
    fitted: Fit, statistics: Statistics, spec: CovarianceSpec, sample: Sample, budget: Budget
) -> Tally:
    tally = Tally(len(sample.classes))
    for at, scores in leave_one_out(fitted, statistics, spec, sample):
        budget.checkpoint()
        tally.add_scores(
            sample.codes[at], scores, None if sample.weights is None else sample.weights[at]
        )
    return tally


def _item(
    fitted: Fit, statistics: Statistics, tally: Tally, folds: int | str, notes: list[Note]
) -> dict[str, object]:
    model = fitted.model
    of_rows = log_likelihood(fitted, statistics) * statistics.size / statistics.total
    bic = model.n_parameters * math.log(statistics.size) - 2 * of_rows
    return {
        "variant": model.variant.name,
        "folds": folds,
        **results_of(tally),
        "n_parameters": model.n_parameters,
        "bic": bic,
        "notes": notes,
    }
