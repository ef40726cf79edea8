"""Choose a variant and its regularisation by leave-one-out cross-validation.

Candidates are ranked by Brier score. Unlike accuracy it is smooth and rewards honest probabilities,
and unlike log-loss it cannot be swayed by one stray row.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gda_service.analysis.folds import Sample
from gda_service.analysis.leave_one_out import NoClosedFormError, leave_one_out
from gda_service.analysis.spectral import SpectralSearch, Trial
from gda_service.core.fitting import fit
from gda_service.core.regularisation import Recipe
from gda_service.core.repair import constant_columns
from gda_service.core.scores import Scores
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.core.variants import Variant

POOLINGS = (0.0, 0.25, 0.5, 0.75, 0.9)
SHRINKAGES = (0.0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
_VARIANCE_POOLINGS = (0.0, 0.1, 0.5)
_FEWEST_ROWS, _MOST_ROWS = 500, 5000
# In floating-point operations: the scored rows are cut to fit the first, the poolings the second.
_SCORING_BUDGET = 2e10
_DECOMPOSITION_BUDGET = 2e11


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    brier: float
    accuracy: float
    log_loss: float


@dataclass(frozen=True)
class Search:
    """What to choose among. A pooling or shrinkage that is not None is held fixed."""

    statistics: Statistics
    variants: Sequence[Variant]
    template: Recipe  # says how to estimate
    pooling: float | None
    shrinkage: float | None
    priors: Floats
    unit: float  # the weight of one row

    def inclusion(self) -> Floats:
        """The chance of scoring a row of each class. All rows train; a few thousand can judge."""
        counts, (n_classes, n_features) = self.statistics.counts, self.statistics.means.shape
        per_row = n_classes * n_features * 4 * len(SHRINKAGES)
        if any(not v.shared and v.structure.has_correlations for v in self.variants):
            per_row += len(self._poolings()) * n_classes * n_features * (2 * n_features + 200)
        wanted = np.clip(_SCORING_BUDGET / per_row, _FEWEST_ROWS, _MOST_ROWS) * self.unit
        # Rare classes are oversampled, and weighted back. A row can judge only if its class would
        # still have a mean, and a divisor, without it.
        chances = np.maximum(wanted / counts.sum(), wanted / (2 * n_classes * counts))
        spare = counts - self.template.unbiased - self.unit
        return np.where(spare > 1e-6 * self.unit, np.minimum(chances, 1), 0)

    def ranked(self, sample: Sample) -> list[Candidate]:
        """Best first; of equals, the simplest. Candidates that would be singular are left out."""
        if constant_columns(self.statistics).all():
            return []
        # Judge by the mix of classes that the priors expect.
        importance = self.priors / self.statistics.counts / np.maximum(self.inclusion(), 1e-300)
        weights = importance[sample.codes] * (1 if sample.weights is None else sample.weights)
        candidates = []
        for recipe, blocks in self._trials(sample):
            with suppress(NoClosedFormError):
                candidates.append(_judged(recipe, blocks, sample, weights / weights.sum()))
        shape = self.statistics.means.shape
        return sorted(
            (c for c in candidates if math.isfinite(c.brier + c.log_loss)),
            key=lambda c: (
                round(c.brier, 9),
                round(c.log_loss, 9),
                c.recipe.variant.n_parameters(*shape),
                -c.recipe.pooling,
                -float(c.recipe.shrinkage),
            ),
        )

    def _trials(self, sample: Sample) -> Iterator[tuple[Recipe, Iterable[tuple[slice, Scores]]]]:
        spectral = None
        shrinkages = np.array(SHRINKAGES if self.shrinkage is None else [self.shrinkage])
        for variant in self.variants:
            base = replace(
                self.template, variant=variant, pooling=0.0, shrinkage=self.shrinkage or 0.0
            )
            if not variant.structure.has_correlations:
                for pooling in self._variance_poolings(variant):
                    recipe = replace(base, pooling=pooling, repair=True)
                    fitted = fit(self.statistics, recipe, self.priors)
                    if self.template.repair or not fitted.repairs:
                        yield (
                            recipe,
                            leave_one_out(fitted, self.statistics, recipe, sample, self.unit),
                        )
                continue
            spectral = spectral or SpectralSearch(self.statistics, base, sample, self.unit)
            for pooling in [0.0] if variant.shared else self._poolings():
                trials = (
                    spectral.shared(shrinkages)
                    if variant.shared
                    else spectral.per_class(pooling, shrinkages)
                )
                for trial in trials:
                    yield (
                        replace(base, pooling=pooling, shrinkage=trial.shrinkage),
                        self._scores(trial),
                    )

    def _scores(self, trial: Trial) -> list[tuple[slice, Scores]]:
        return [(slice(None), Scores(np.log(self.priors)[:, None] - trial.deviances / 2))]

    def _poolings(self) -> Sequence[float]:
        if self.pooling is not None:
            return [self.pooling]
        n_classes, n_features = self.statistics.means.shape
        size = min(n_features, 2 * (self.statistics.total / self.unit + n_classes))
        affordable = _DECOMPOSITION_BUDGET / (n_classes * (20 * size**3 + 2e7))
        return POOLINGS if affordable >= 5 else POOLINGS[::2] if affordable >= 3 else POOLINGS[2:3]

    def _variance_poolings(self, variant: Variant) -> Sequence[float]:
        if variant.shared:
            return [0.0]
        if self.pooling is not None:
            return [self.pooling]
        # Blended variances cost K D a row without the help of BLAS.
        affordable = variant.structure.ndim and self.statistics.means.size <= 100_000
        return _VARIANCE_POOLINGS if affordable else [0.0]


def _judged(
    recipe: Recipe, blocks: Iterable[tuple[slice, Scores]], sample: Sample, weights: Floats
) -> Candidate:
    brier = accuracy = log_loss = 0.0
    for at, scores in blocks:
        truth, errors = sample.codes[at], scores.probabilities().T
        own = truth, np.arange(len(truth))
        log_truth = scores.log_probability_of(truth)
        errors[own] -= 1
        brier += float(np.einsum("kn,kn->n", errors, errors) @ weights[at])
        accuracy += float((scores.best() == truth) @ weights[at])
        log_loss -= float(log_truth @ weights[at])
    return Candidate(recipe, brier, min(accuracy, 1), log_loss)
