"""Try the variants and their regularisations by leave-one-out cross-validation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from gda_service.budget import Budget
from gda_service.core.fitting import fit
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.scores import Scores
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.core.variants import LDA, QDA, Variant
from gda_service.learning.validation.folds import Sample, scores_by_folds
from gda_service.learning.validation.leave_one_out import leave_one_out
from gda_service.learning.validation.losses import Losses
from gda_service.learning.validation.scoreboard import UNRANKED, Findings, Rank, Scoreboard
from gda_service.learning.validation.spectral import SpectralSearch, varying_features

POOLINGS = (0.0, 0.25, 0.5, 0.75, 0.9)
SHRINKAGES = (0.0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
_VARIANCE_POOLINGS = (0.0, 0.1, 0.5)
_MOST_CANDIDATES = 50
_FEWEST_ROWS, MOST_ROWS = 500, 5000
# In floating-point operations: the scored rows are cut to fit the first, the poolings the second.
_SCORING_BUDGET = 2e10
_DECOMPOSITION_BUDGET = 2e11
# The scores of the most promising candidates are kept, up to about this many.
_KEPT_SCORES = 4_000_000
# One variance for all features would hide those whose deviation is this many times below it.
_LARGEST_SPHERICAL_RATIO = 10
_USUAL_SHRINKAGE = 4  # its position, from which the search starts


def climb(rank: Callable[[int], Rank], start: int, n_points: int) -> tuple[Rank, int]:
    """The best point of a grid that is reached from `start` by steps that each improve."""
    best = rank(start), start
    for step in (-1, 1):
        while 0 <= (at := best[1] + step) < n_points:
            if (found := rank(at)) >= best[0] != UNRANKED:
                break
            best = found, at
        if best[1] != start and best[0] != UNRANKED:
            break
    return best


@dataclass(frozen=True)
class Search:
    """What to choose among. A pooling or shrinkage that is not None is held fixed."""

    statistics: Statistics
    variants: Sequence[Variant]
    template: CovarianceSpec  # says how to estimate
    pooling: float | None
    shrinkage: float | None
    calibrate: bool | None  # None: unless plain `qda` is kept
    priors: Floats
    budget: Budget

    def affordable_rows(self) -> float:
        """How many to score. All rows train, but a few thousand are enough to judge."""
        n_classes, n_features = self.statistics.means.shape
        per_row = n_classes * n_features * 4 * len(SHRINKAGES)
        if QDA in self.variants:
            per_row += len(self._poolings()) * n_classes * n_features * (2 * n_features + 200)
        return min(max(_SCORING_BUDGET / per_row, _FEWEST_ROWS), MOST_ROWS)

    def can_hold_out(self, sample: Sample) -> Sample:
        """The rows whose classes would still have a mean, and a divisor, without them."""
        statistics, unbiased, codes = self.statistics, self.template.unbiased, sample.codes
        left = self.template.divisors(statistics)[codes] - sample.held_out_weights()
        has_spare_row = statistics.sizes[codes] - unbiased > 1 + 1e-6
        return sample[np.flatnonzero(has_spare_row & (left > 1e-6 * statistics.counts[codes]))]

    def findings(self, sample: Sample) -> Findings | None:
        """None if there is nothing to try. A candidate that would be singular is left out."""
        if not (len(sample.codes) and self._n_varying):
            return None
        # Each class's scores under every shrinkage are held at once, besides several fits.
        n_scores = len(sample.codes) * (len(self.priors) + len(Losses._fields))
        n_kept = min(max(_KEPT_SCORES // n_scores, 2), _MOST_CANDIDATES)
        n_scores *= 2 * len(SHRINKAGES) + n_kept
        self.budget.reserve(10 * self.statistics.nbytes + 8 * (n_scores + 8 * sample.values.size))
        shape, plain = self.statistics.means.shape, self._least_regularised(QDA)
        board = Scoreboard(shape, sample, self.priors, plain, self.calibrate, n_kept)
        if LDA in self.variants:
            self._try_full(sample, board)
        for variant in self.variants:
            if not variant.structure.has_correlations and (
                variant.structure.ndim or self._scales_are_alike()
            ):
                for pooling in self._variance_poolings(variant):
                    self._try_exact(
                        replace(self._least_regularised(variant), pooling=pooling), sample, board
                    )
        return board.findings()

    def _least_regularised(self, variant: Variant) -> CovarianceSpec:
        pooling = 0.0 if variant.shared else self.pooling or 0.0
        shrinkage = self.shrinkage or 0.0
        return replace(self.template, variant=variant, pooling=pooling, shrinkage=shrinkage)

    def _try_full(self, sample: Sample, board: Scoreboard) -> None:
        """The log-loss is smooth in pooling and shrinkage, so only a path through them is tried."""
        spectral = cache(
            lambda: SpectralSearch(self.statistics, self.template, sample, self.budget)
        )
        shrinkages = SHRINKAGES if self.shrinkage is None else (self.shrinkage,)
        specs = [self._least_regularised(LDA)]
        if QDA in self.variants:
            specs += (
                replace(self._least_regularised(QDA), pooling=p) for p in self._poolings()[::-1]
            )
        start, log_priors = min(_USUAL_SHRINKAGE, len(shrinkages) - 1), np.log(self.priors)[:, None]

        @cache
        def rank_of_pooling(position: int) -> Rank:
            nonlocal start
            spec = specs[position]
            scorer = cache(lambda: spectral().scorer(spec, shrinkages))

            @cache
            def rank(at: int) -> Rank:
                shrunk = replace(spec, shrinkage=shrinkages[at])
                if not (shrunk.pooling or shrunk.shrinkage):
                    # Only a real fit finds the redundant features, and does without them.
                    return self._try_exact(shrunk, sample, board)
                self.budget.checkpoint()
                if (deviances := scorer()(shrinkages[at])) is None:
                    return UNRANKED
                return board.add(
                    shrunk, self._n_varying, [(slice(None), Scores(log_priors - deviances / 2))]
                )

            best, start = climb(rank, start, len(shrinkages))
            # The textbook's own models are always tried.
            return min(best, rank(0)) if position in (0, len(specs) - 1) else best

        best, _ = climb(rank_of_pooling, 0, len(specs))
        # Classes of very different shapes may gain nothing until they have almost no pooling.
        last = len(specs) - 1
        has_rows = self.pooling is not None or self.statistics.sizes.min() - 1 > self._n_varying
        if has_rows and rank_of_pooling(last) < best:
            climb(rank_of_pooling, last, len(specs))

    def _try_exact(self, spec: CovarianceSpec, sample: Sample, board: Scoreboard) -> Rank:
        sizes = self.statistics.sizes
        spare_rows = (sizes - 1).sum() if spec.variant.shared else sizes.min() - 1
        if spec.variant.structure.has_correlations and spare_rows <= self._n_varying:
            return UNRANKED
        fitted = fit(
            self.statistics, replace(spec, repair=True), self.priors, self.budget.checkpoint
        )
        if fitted.repairs and not self.template.repair:
            return UNRANKED
        blocks: Iterable[tuple[slice, Scores]] = leave_one_out(
            fitted, self.statistics, spec, sample
        )
        # With gaps these have no closed form, and are worth folds only if nothing else can be had.
        if len(self.statistics.encoding.fills.features) and not any(v.level for v in self.variants):
            scores = scores_by_folds(sample, replace(spec, repair=True), self.priors, self.budget)
            blocks = [(slice(None), Scores(scores))]
        return board.add(spec, len(fitted.model.used), blocks)

    @cached_property
    def _n_varying(self) -> int:
        return len(varying_features(self.statistics, QDA))

    def _scales_are_alike(self) -> bool:
        squares = self.statistics.squares.sum(axis=0)[self.statistics.encoding.numbers]
        return bool(len(squares) and squares.mean() <= _LARGEST_SPHERICAL_RATIO**2 * squares.min())

    def _poolings(self) -> Sequence[float]:
        n_classes, n_features = self.statistics.means.shape
        if self.pooling is not None or n_classes == 1:
            return [self.pooling or 0.0]
        size = min(n_features, 2 * (self.statistics.size + n_classes))
        affordable = _DECOMPOSITION_BUDGET / (n_classes * (20 * size**3 + 2e7))
        return POOLINGS if affordable >= 5 else POOLINGS[::2] if affordable >= 3 else POOLINGS[2:3]

    def _variance_poolings(self, variant: Variant) -> Sequence[float]:
        if variant.shared:
            return [0.0]
        if self.pooling is not None or len(self.statistics.classes) == 1:
            return [self.pooling or 0.0]
        # Blended variances cost K D a row without the help of BLAS.
        affordable = variant.structure.ndim and self.statistics.means.size <= 100_000
        return _VARIANCE_POOLINGS if affordable else [0.0]
