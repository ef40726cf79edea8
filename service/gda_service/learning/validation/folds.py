"""Cross-validation from statistics: each fold is summarised once, and those are combined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from gda_service.budget import Budget
from gda_service.core.blend import Blend
from gda_service.core.encoding import Encoding
from gda_service.core.fitting import fit
from gda_service.core.grouping import rows_by_code
from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.scores import Scores
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Floats, Ints, Label
from gda_service.features.batches import Batch

USUAL_FOLDS = 10


class Averaging(NamedTuple):
    """How to estimate a mean over the population from a sample's rows."""

    shares: Floats  # (N,): they add up to 1
    effective_size: float  # as many unweighted rows would estimate it as precisely
    baseline: float  # the log-loss of always answering with the priors


@dataclass(frozen=True)
class Sample:
    """Complete labelled rows, held in memory."""

    encoding: Encoding
    classes: tuple[Label, ...]
    values: Floats  # (N, D)
    codes: Ints  # (N,): positions in `classes`
    weights: Floats | None = None
    chances: Floats | None = None  # (N,): each row's chance of being here, if rows were drawn

    @classmethod
    def of_batch(
        cls, batch: Batch, classes: Sequence[Label], chances: Floats | None = None
    ) -> Self:
        rows = batch.values, batch.labels.codes_in(classes), batch.weights
        return cls(batch.encoding, tuple(classes), *rows, chances)

    def __getitem__(self, rows: Ints) -> Sample:
        optional = (None if each is None else each[rows] for each in (self.weights, self.chances))
        return Sample(self.encoding, self.classes, self.values[rows], self.codes[rows], *optional)

    def positions_of(self, classes: Sequence[Label]) -> Ints:
        position = {label: k for k, label in enumerate(self.classes)}
        return np.array([position[label] for label in classes])

    def held_out_weights(self) -> Floats:
        """What leave-one-out removes of each row: one copy, or all of a lighter row."""
        return np.ones(len(self.codes)) if self.weights is None else np.minimum(self.weights, 1)

    def averaging(self, priors: Floats) -> Averaging:
        """For a population whose classes are mixed as `priors` say."""
        weights = np.ones(len(self.codes)) if self.weights is None else self.weights
        chances = 1.0 if self.chances is None else self.chances
        shares = weights / chances
        shares *= priors[self.codes] / np.bincount(self.codes, shares)[self.codes]
        shares /= shares.sum()
        # A weight counts copies of a row, but one draw takes or leaves them all.
        variance = shares**2 @ (1 - chances + chances / np.maximum(weights, 1))
        baseline = abs(float(np.log(priors)[self.codes] @ shares))
        return Averaging(shares, 1 / float(variance), baseline)

    def statistics(self, level: ScatterLevel) -> Statistics:
        rows = self.values, self.codes, self.weights
        return Statistics.of_rows(self.encoding, self.classes, level, *rows)


def stratified_folds(codes: Ints, groups: Ints | None, n_folds: int, seed: int) -> list[Ints]:
    """Each fold's rows. Rows, or whole groups, are dealt out in turn, class by class."""
    if groups is None:
        groups = np.arange(len(codes))
    sizes = np.bincount(groups)
    classes = np.zeros(len(sizes), dtype=np.intp)
    classes[groups] = codes
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.lexsort((-sizes[order], classes[order]))]
    fold_of_group = np.empty(len(sizes), dtype=np.intp)
    fold_of_group[order] = np.arange(len(sizes)) % n_folds
    return [rows for _, rows in rows_by_code(fold_of_group[groups], n_folds)]


class Block(NamedTuple):
    """Some held-out rows of a sample, scored."""

    rows: Ints | slice
    scores: Scores  # a class that the model did not have gets -inf
    joint: Floats  # log p(row, label), less a constant


def cross_validate(
    sample: Sample,
    folds: Sequence[Ints],
    specs: Sequence[CovarianceSpec],
    priors: Floats,
    budget: Budget,
) -> Iterator[tuple[CovarianceSpec, Block]]:
    """Every fold keeps `priors`, over the classes that it still has."""
    level = max(spec.variant.level for spec in specs)
    parts = []
    for rows in folds:
        budget.checkpoint()
        parts.append(sample[rows].statistics(level))
    for rows, others in zip(folds, _all_but_each(parts, []), strict=True):
        present = np.sort(sample.positions_of(others.classes))
        others = others.with_classes([sample.classes[k] for k in present])
        for spec in specs:
            fitted = fit(others, spec, priors[present] / priors[present].sum(), budget.checkpoint)
            for block in scored_fold(fitted.model, sample, rows):
                budget.checkpoint()
                yield spec, block


def scores_by_folds(sample: Sample, spec: CovarianceSpec, priors: Floats, budget: Budget) -> Floats:
    """(K, N): held-out scores, with -inf for a class that a row's fold leaves no row of."""
    scores = np.full((len(priors), len(sample.codes)), -np.inf)
    if len(folds := stratified_folds(sample.codes, None, USUAL_FOLDS, 0)) > 1:
        for _, (rows, block, _) in cross_validate(sample, folds, [spec], priors, budget):
            scores[:, rows] = block.by_class
    return scores


def scored_fold(
    model: Model, sample: Sample, rows: Ints, blend: Blend | None = None
) -> Iterator[Block]:
    """The model's classes are some or all of the sample's, in the same order."""
    present = sample.positions_of(model.classes)
    truth = np.minimum(present.searchsorted(sample.codes[rows]), len(present) - 1)
    for at, scores in model.score(sample.values[rows], absolute=True):
        scores = blend.applied(scores, sample.values[rows[at]], model.priors) if blend else scores
        of_all = np.full((len(sample.classes), len(truth[at])), -np.inf)
        of_all[present] = scores.by_class
        yield Block(rows[at], Scores(of_all), scores.score_of(truth[at]))


def _all_but_each(parts: Sequence[Statistics], outside: list[Statistics]) -> Iterator[Statistics]:
    """By halves, so in F log F merges. Subtracting would be fewer, but would lose exact zeros."""
    if len(parts) == 1:
        yield outside[0]
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for inside, rest in ((left, right), (right, left)):
        yield from _all_but_each(inside, [reduce(Statistics.merged, [*outside, *rest])])
