"""Mixed naive Bayes: Gaussians for the numbers, and frequencies for the levels and gaps."""

from collections.abc import Iterator, Sequence
from typing import Any, override

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.model import Model
from gda_service.core.scores import AbsoluteScores, Scores
from gda_service.core.types import Floats, Ints
from gda_service.core.variants import Variant

_NUMBERS_AT_ONCE = 1 << 17


def is_mixed(variant: Variant, encoding: Encoding) -> bool:
    return encoding.has_indicators and not variant.structure.has_correlations


def model_type(variant: Variant, encoding: Encoding) -> type[Model]:
    return MixedModel if is_mixed(variant, encoding) else Model


class MixedModel(Model):
    """Its columns are independent, so any that is NaN is simply left out of a row's score."""

    frequencies: Floats

    @property
    @override
    def n_parameters(self) -> int:
        free = self.frequencies.size - len(self.classes) * len(self.encoding.outcomes.columns)
        return super().n_parameters + free

    @property
    @override
    def columns_in_use(self) -> Ints:
        outcomes = self.encoding.outcomes
        return np.union1d(super().columns_in_use, outcomes.columns[outcomes.sizes > 1])

    @override
    def score(
        self, values: Floats, priors: Floats | None = None, *, absolute: bool = False
    ) -> Iterator[tuple[slice, Any]]:
        for start in range(0, len(values), self.kernel.block_rows):
            at = slice(start, start + self.kernel.block_rows)
            yield at, self._scored(values[at], priors, absolute)

    @override
    def score_blocks(self, blocks: Sequence[Floats], constants: Floats | None = None) -> Scores:
        return Scores(np.hstack([self._scored(block, None, False).by_class for block in blocks]))

    @override
    def numbers_of(self, values: Floats) -> Floats:
        return self.used_values(self.encoding.unfilled(values))

    def flags(self, values: Floats) -> Floats:
        """(N, M): 1 for each outcome that is known to be true of a row."""
        return np.nan_to_num(self.encoding.outcomes.of(values), copy=False)

    def held_out_frequencies(self, sizes: Floats, classes: Ints, removed: Floats) -> Floats:
        """(N, M): for rows of `classes`, were `removed` rows with that outcome taken out."""
        outcomes = self.encoding.outcomes
        totals = sizes[classes, None] + outcomes.sizes.repeat(outcomes.sizes)
        counts: Floats = self.frequencies[classes] * totals - removed[:, None]
        return np.asarray(counts.clip(min=1) / (totals - removed[:, None]))

    def log_commonest(self) -> Floats:
        """(K, M): the log-frequency of the commonest outcome of each outcome's column."""
        outcomes = self.encoding.outcomes
        commonest = np.maximum.reduceat(self.frequencies, outcomes.starts, axis=1)
        return np.asarray(np.log(commonest).repeat(outcomes.sizes, axis=1))

    def _scored(self, values: Floats, priors: Floats | None, absolute: bool) -> AbsoluteScores:
        numbers, flags = self.numbers_of(values), self.flags(values)
        distances, common, log_determinants = self._gaussian_terms(numbers)
        log_priors = np.log(self.priors if priors is None else priors)[:, None]
        evidence = np.log(self.frequencies) @ flags.T
        n_numbers, n_outcomes = (~np.isnan(numbers)).sum(axis=1), flags.sum(axis=1)
        n_known = (~np.isnan(self.used_values(values))).sum(axis=1) + n_outcomes
        calibration = self.calibration and self.calibration.with_share_of_offsets(
            n_known / (len(self.used) + len(self.encoding.outcomes.columns))
        )
        constants = log_priors - log_determinants / 2 + evidence
        scores = AbsoluteScores(distances, common, constants, log_priors, n_numbers, calibration)
        if absolute:
            scores.deviances = 2 * (self.log_commonest() @ flags.T - evidence)
            scores.n_outcomes = n_outcomes
        return scores

    @np.errstate(over="ignore", invalid="ignore")
    def _gaussian_terms(self, numbers: Floats) -> tuple[Floats, Floats | None, Floats]:
        """Distances, any term that is left out of them all, and log-determinants."""
        missing = np.isnan(numbers)
        if not missing.any():
            return *self._distances(numbers), self.factor.log_determinants[:, None]
        step, parts = max(_NUMBERS_AT_ONCE // self.means.size, 1), []
        for at in (slice(start, start + step) for start in range(0, len(numbers), step)):
            deviations, gaps = numbers[at] - self.means[:, None], missing[at]
            parts.append(self.factor.marginal(np.where(gaps, 0, deviations), gaps))
        distances, log_determinants = map(np.hstack, zip(*parts, strict=True))
        self._check_finite([numbers], distances)
        return distances, None, log_determinants
