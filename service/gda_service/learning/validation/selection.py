"""Try the variants and their regularisations by leave-one-out cross-validation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gda_service.budget import Budget
from gda_service.core.calibration import Calibration
from gda_service.core.fitting import fit
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.scores import Scores
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.core.variants import QDA, Variant
from gda_service.learning.validation.expectation import Scored
from gda_service.learning.validation.folds import Averaging, Sample, scores_by_folds
from gda_service.learning.validation.held_out import LARGEST_SCORE, HeldOut
from gda_service.learning.validation.leave_one_out import NoClosedFormError, leave_one_out
from gda_service.learning.validation.losses import Losses
from gda_service.learning.validation.spectral import SpectralSearch, varying_features
from gda_service.learning.validation.winner import TIE, Candidate, Contest

POOLINGS = (0.0, 0.25, 0.5, 0.75, 0.9)
SHRINKAGES = (0.0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
_VARIANCE_POOLINGS = (0.0, 0.1, 0.5)
_MOST_CANDIDATES = 80
_FEWEST_ROWS, MOST_ROWS = 500, 5000
# In floating-point operations: the scored rows are cut to fit the first, the poolings the second.
_SCORING_BUDGET = 2e10
_DECOMPOSITION_BUDGET = 2e11
# The scores of the most promising candidates are kept, up to about this many.
_KEPT_SCORES = 4_000_000
# One variance for all features would hide those whose deviation is this many times below it.
_LARGEST_SPHERICAL_RATIO = 10
_STANDARD_ERRORS = 2


class Findings(NamedTuple):
    winner: Candidate
    others: list[Candidate]  # from the best
    scored: Scored  # the winner, with its calibration if it is to have one
    rivals: list[Scored]


# A spec, the number of features that it uses, and its scores of the held-out rows.
_Trial = tuple[CovarianceSpec, int, Iterable[tuple[slice, Scores]]]


def _most_pooled(best: Candidate, scored: Mapping[Candidate, Scored]) -> Candidate:
    """Of those with its structure that are within noise of it.

    Separate covariances can be very wrong about a row from a heavy tail, which a sample seldom has.
    """

    def is_as_good(other: Candidate) -> bool:
        gain, error = scored[best].gain_over(scored[other])
        same = other.spec.variant.structure is best.spec.variant.structure
        return same and gain < _STANDARD_ERRORS * error

    def preference(candidate: Candidate) -> tuple[float, float]:
        spec = candidate.spec
        return 1 if spec.variant.shared else spec.pooling, -candidate.losses.capped_log_loss

    if best.losses.capped_log_loss < TIE:
        return best
    return max([best, *filter(is_as_good, scored)], key=preference)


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
        averaging = sample.averaging(self.priors)
        contest = Contest(self.statistics.means.shape, averaging)
        tried: list[Candidate] = []
        kept: dict[Candidate, Scored] = {}
        plain = None
        for spec, n_used, held_out in self._held_out(sample, averaging):
            scored = Scored.of(held_out, self._temperature(held_out))
            tried.append(candidate := Candidate(spec, n_used, scored.losses()))
            kept[candidate] = scored
            if spec == self._least_regularised(QDA):
                scored = Scored.of(held_out, None)
                kept[plain := Candidate(spec, n_used, scored.losses())] = scored
            if len(kept) > n_kept:
                del kept[max((each for each in kept if each is not plain), key=contest.sort_key)]
        if not tried:
            return None
        winner = contest.winner(list(kept), plain)
        if winner is not plain:
            winner = _most_pooled(winner, {c: each for c, each in kept.items() if c is not plain})
        scored = kept[winner]
        wants_calibration = winner is not plain if self.calibrate is None else self.calibrate
        if wants_calibration and scored.held_out.can_calibrate:
            scored = Scored.of(scored.held_out, scored.held_out.calibration())
        tried.sort(key=lambda candidate: candidate.losses.capped_log_loss)
        return Findings(winner, tried, scored, list(kept.values()))

    def _held_out(
        self, sample: Sample, averaging: Averaging
    ) -> Iterator[tuple[CovarianceSpec, int, HeldOut]]:
        for spec, n_used, blocks in self._trials(sample):
            self.budget.checkpoint()
            try:
                with np.errstate(all="ignore"):
                    scores = np.hstack([scores.by_class for _, scores in blocks])
            except NoClosedFormError:
                continue
            if np.abs(scores).max() < LARGEST_SCORE:
                yield spec, n_used, HeldOut(scores, self.priors, sample.codes, averaging)

    def _temperature(self, held_out: HeldOut) -> Calibration | None:
        """Judged as they are, overconfident candidates would lose to worse, more timid ones."""
        is_calibrated = self.calibrate is not False and held_out.can_calibrate
        return held_out.temperature() if is_calibrated else None

    def _least_regularised(self, variant: Variant) -> CovarianceSpec:
        pooling = 0.0 if variant.shared else self.pooling or 0.0
        shrinkage = self.shrinkage or 0.0
        return replace(self.template, variant=variant, pooling=pooling, shrinkage=shrinkage)

    def _trials(self, sample: Sample) -> Iterator[_Trial]:
        spectral = None
        for variant in self.variants:
            base = self._least_regularised(variant)
            if not variant.structure.has_correlations:
                if variant.structure.ndim or self._scales_are_alike():
                    for pooling in self._variance_poolings(variant):
                        yield from self._exact(replace(base, pooling=pooling), sample)
                continue
            for pooling in [0.0] if variant.shared else self._poolings():
                shrinkages = list(SHRINKAGES if self.shrinkage is None else [self.shrinkage])
                if not (pooling or shrinkages[0]):
                    # Only a real fit finds the redundant features, and does without them.
                    yield from self._exact(base, sample)
                    del shrinkages[0]
                if not shrinkages:
                    continue
                spectral = spectral or SpectralSearch(self.statistics, base, sample, self.budget)
                for shrinkage, deviances in (
                    spectral.shared(np.array(shrinkages))
                    if variant.shared
                    else spectral.per_class(pooling, np.array(shrinkages))
                ):
                    scores = Scores(np.log(self.priors)[:, None] - deviances / 2)
                    spec = replace(base, pooling=pooling, shrinkage=shrinkage)
                    yield spec, self._n_varying, [(slice(None), scores)]

    def _exact(self, spec: CovarianceSpec, sample: Sample) -> Iterator[_Trial]:
        sizes = self.statistics.sizes
        spare_rows = (sizes - 1).sum() if spec.variant.shared else sizes.min() - 1
        if spec.variant.structure.has_correlations and spare_rows <= self._n_varying:
            return
        fitted = fit(
            self.statistics, replace(spec, repair=True), self.priors, self.budget.checkpoint
        )
        if fitted.repairs and not self.template.repair:
            return
        blocks: Iterable[tuple[slice, Scores]] = leave_one_out(
            fitted, self.statistics, spec, sample
        )
        # With gaps these have no closed form, and are worth folds only if nothing else can be had.
        if len(self.statistics.encoding.fills.features) and not any(v.level for v in self.variants):
            scores = scores_by_folds(sample, replace(spec, repair=True), self.priors, self.budget)
            blocks = [(slice(None), Scores(scores))]
        yield spec, len(fitted.model.used), blocks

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
