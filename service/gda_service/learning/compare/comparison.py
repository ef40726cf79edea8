"""Score each variant on the same held-out rows, and pick the best."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from gda_service.budget import Budget
from gda_service.core.diagnostics import DATA_CODES
from gda_service.core.fitting import fit
from gda_service.core.statistics import Statistics
from gda_service.core.types import Ints, Label, Note
from gda_service.core.variants import QDA, VARIANTS, Variant
from gda_service.errors import InvalidError, counted
from gda_service.features.batches import Batch, batches_of, encoding_of_all
from gda_service.features.notes import left_out_notes, level_notes
from gda_service.learning.accumulate import Reading
from gda_service.learning.build_version import ESTIMATION_FIELDS
from gda_service.learning.calibrate import priors_of
from gda_service.learning.classes import class_order, unused_classes_note
from gda_service.learning.compare.affordable import affordable, spend_on_nested, working_bytes
from gda_service.learning.compare.entries import Entry, Trial
from gda_service.learning.compare.nested import nested
from gda_service.learning.validation.folds import (
    USUAL_FOLDS,
    Block,
    Sample,
    cross_validate,
    stratified_folds,
)
from gda_service.learning.validation.leave_one_out import NoClosedFormError, leave_one_out
from gda_service.learning.validation.losses import compared_with_base_rates
from gda_service.learning.validation.winner import Contest
from gda_service.prediction.decisions import decision_rule
from gda_service.prediction.evaluation import FEWER_CLASSES, results_of, scope_of
from gda_service.prediction.predictor import covariance_spec
from gda_service.schemas.evaluation import CompareOptions
from gda_service.schemas.fitting import FitOptions
from gda_service.tables.dataset import Dataset
from gda_service.tables.gap_filter import GapFilter


def compare(dataset: Dataset, options: CompareOptions, budget: Budget) -> dict[str, Any]:
    def read() -> tuple[GapFilter, list[Batch]]:
        reading = Reading(
            options.missing or "learn", refuses_markers=options.variant not in VARIANTS
        )
        tables = reading.tables(dataset, gaps := GapFilter(reading.missing), budget)
        return gaps, _within_limit(
            (b for t in tables for b in batches_of(t, budget.limits)), budget
        )

    gaps, batches = dataset.inferring_label_type(read)
    present = {label for batch in batches for label in batch.classes}
    notes = gaps.notes(list(present)) + unused_classes_note(options.classes, list(present))
    encoding = encoding_of_all(batches)
    _reserve(len(encoding.features) * sum(len(batch.values) for batch in batches), budget)
    notes += *left_out_notes(encoding), *level_notes(encoding)
    entries, contest = _cross_validated(
        Batch.joined(batches, encoding),
        class_order(present, options.classes),
        options,
        budget,
        notes,
    )
    if all(math.isclose(entry.tally.unwinnable, entry.tally.total) for entry in entries):
        raise InvalidError(
            "nothing_to_compare",
            "No held-out row has another row of its class to learn from. Check that the labels are "
            'classes and not identifiers, and that each class is in more than one of the "groups".',
        )
    candidates = {entry.candidate(): entry for entry in entries}
    plain = next((each for each, entry in candidates.items() if entry.name == QDA.name), None)
    best = candidates[contest.winner(list(candidates), plain)]
    for candidate, entry in candidates.items():
        log_loss, baseline = candidate.losses.log_loss, contest.averaging.baseline
        entry.notes += compared_with_base_rates(log_loss, baseline, "In cross-validation")
    if unwinnable := max(entry.tally.unwinnable for entry in entries):
        message = "had no other row of its class to learn from: errors, but not in log_loss."
        notes.append(Note("unseen_class", f"{counted(unwinnable, 'held-out row')} {message}"))
    notes += dict.fromkeys(n for entry in entries for n in entry.notes if n.code in DATA_CODES)
    return {
        "best": best.name,
        **scope_of(best.tally, gaps, best.trial.sample.classes, notes),
        "items": list(map(_item, entries)),
    }


def _cross_validated(
    batch: Batch, classes: list[Label], options: CompareOptions, budget: Budget, notes: list[Note]
) -> tuple[list[Entry], Contest]:
    sample, groups = _as_sample(batch, classes)
    n_folds = USUAL_FOLDS if options.folds == "loo" else options.folds
    names, largest = _names(options, sample, n_folds, budget, notes)
    statistics = sample.statistics(largest.level)
    priors = priors_of(statistics, options)
    averaging = sample.averaging(priors)
    trial = Trial(sample, averaging.shares, decision_rule(classes, options, budget.limits))

    @cache
    def folds() -> list[Ints]:
        if len(found := stratified_folds(sample.codes, groups, n_folds, options.seed)) < 2:
            message = "Cross-validation needs two rows, or groups. Send more."
            raise InvalidError("too_few_rows", message)
        return found

    entries, by_folds = [], {}
    for name in names:
        if name not in VARIANTS or options.calibrate:
            spend_on_nested(
                VARIANTS.get(name, largest), name == "flexible", sample, n_folds, budget
            )
            stated = options.model_fields_set & {*ESTIMATION_FIELDS, "calibrate"}
            given = FitOptions.model_validate(
                options.model_dump(include=stated) | {"variant": name}
            )
            entry = nested(batch, trial, folds(), given, largest.level, priors, budget)
            if options.folds == "loo":
                entry.notes.append(_instead_of_loo("each fit cross-validates itself"))
        else:
            spec = covariance_spec(options, VARIANTS[name])
            fitted = fit(statistics, spec, priors, budget.checkpoint)
            entry = Entry.of(name, spec, fitted, statistics, trial)
            if not (options.folds == "loo" and _left_out(entry, statistics, groups, budget)):
                entry.folds, by_folds[spec] = len(folds()), entry
        entries.append(entry)
    if by_folds:
        for spec, block in cross_validate(sample, folds(), list(by_folds), priors, budget):
            by_folds[spec].add(block)
    return entries, Contest(statistics.means.shape, averaging)


def _names(
    options: CompareOptions, sample: Sample, n_folds: int, budget: Budget, notes: list[Note]
) -> tuple[list[str], Variant]:
    """What to compare, and the variant that needs the most scatter."""
    asked: list[str] = list(dict.fromkeys(options.variants or filter(None, [options.variant])))
    named = [name for name in asked if name in VARIANTS]
    variants = affordable(named, sample, n_folds, budget, notes)
    if 0 < len(named) < len(asked):
        variants = affordable([], sample, n_folds, budget, [])
    if not (options.variants or named):
        asked = [variant.name for variant in variants] + asked
    budget.reserve_reply(len(asked) * len(sample.classes) ** 2, FEWER_CLASSES)
    budget.reserve(working_bytes(sample, variants, n_folds))
    return asked, max(variants, key=lambda variant: variant.level)


def _within_limit(batches: Iterable[Batch], budget: Budget) -> list[Batch]:
    """Cross-validation needs every row at hand."""
    kept, cells = [], 0
    for batch in batches:
        cells += batch.values.size
        _reserve(cells, budget)
        kept.append(batch)
    return kept


def _reserve(n_cells: int, budget: Budget) -> None:
    remedy = "Send a sample of the rows."
    budget.limits.check("max_request_cells", n_cells, "cells to compare on", remedy)
    budget.reserve(2 * 8 * n_cells)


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


def _left_out(entry: Entry, statistics: Statistics, groups: Ints | None, budget: Budget) -> bool:
    """Score it by leave-one-out, if that has a closed form."""
    sample = entry.trial.sample
    try:
        if groups is not None:
            raise NoClosedFormError("groups must stay together")
        for at, scores in leave_one_out(entry.fitted, statistics, entry.spec, sample):
            budget.checkpoint()
            entry.add(Block(at, scores, scores.score_of(sample.codes[at])))
    except NoClosedFormError as reason:
        entry.start_again()
        entry.notes.append(_instead_of_loo(str(reason)))
        return False
    return True


def _instead_of_loo(reason: str) -> Note:
    message = f"Leave-one-out has no exact closed form here, as {reason}"
    return Note("folds_instead_of_loo", f"{message}; used {USUAL_FOLDS} folds.")


def _item(entry: Entry) -> dict[str, object]:
    return {
        "variant": entry.name,
        "folds": entry.folds,
        **results_of(entry.tally),
        "n_parameters": entry.n_parameters,
        "bic": entry.bic,
        "notes": [note for note in entry.notes if note.code not in DATA_CODES],
    }
