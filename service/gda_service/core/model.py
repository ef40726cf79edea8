"""Gaussian classes, factorised once, and the scores that they give to rows of numbers."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Final, Literal, overload

import numpy as np
from numpy.typing import NDArray

from gda_service.core.calibration import Calibration
from gda_service.core.encoding import Encoding
from gda_service.core.factors import Factor, ScalingFactor
from gda_service.core.kernels import Kernel, LinearKernel
from gda_service.core.scores import AbsoluteScores, Scores
from gda_service.core.types import Floats, Ints, Label
from gda_service.core.variants import Variant
from gda_service.errors import InvalidError, quote


class Model:
    """K Gaussians with their priors. D counts the features that are used."""

    def __init__(
        self,
        variant: Variant,
        encoding: Encoding,  # whose features, ignored ones included, make up a row
        used: Ints,  # (D,), ascending positions in `features`
        classes: tuple[Label, ...],
        priors: Floats,  # (K,)
        means: Floats,  # (K, D)
        covariance: Floats,  # (G, *structure's shape), all regular
        frequencies: Floats | None = None,  # (K, M): of the encoding's outcomes, if it has any
    ) -> None:
        features = encoding.features
        self.variant: Final = variant
        self.encoding: Final = encoding
        self.features: Final = features
        self.frequencies = frequencies
        self.used: Final = used
        self.ignored: Final[Ints] = (
            np.delete(np.arange(len(features)), used) if len(used) < len(features) else used[:0]
        )
        self.classes: Final = classes
        self.priors: Final = priors
        self.means: Final = means
        self.covariance: Final = covariance
        self.factor: Final[Factor] = (
            variant.structure.factor(covariance, len(used))
            if len(used)
            else ScalingFactor(np.ones(len(covariance)), 0)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            self.kernel: Final[Kernel] = (
                LinearKernel(means, self.factor)
                if variant.shared or len(used) == 0
                else variant.structure.per_class_kernel(means, covariance, self.factor)
            )
        self.calibration: Calibration | None = None
        self._own_constants = self.constants(priors)[:, None]

    def calibrated(self, calibration: Calibration | None) -> Model:
        """The same Gaussians, with every score and probability corrected."""
        if calibration is self.calibration:
            return self
        model = copy.copy(self)
        model.calibration = calibration
        model._own_constants = model.constants(self.priors)[:, None]
        return model

    def calibration_over(self, n_features: int) -> Calibration | None:
        """For rows in which only that many of the used features were measured."""
        return self.calibration and self.calibration.with_share_of_offsets(
            n_features / max(len(self.used), 1)
        )

    @property
    def scale(self) -> float:
        return self.calibration.scale if self.calibration else 1.0

    def constants(self, priors: Floats) -> Floats:
        """(K,): a class's score is `scale` times (its constant - distance / 2)."""
        log_priors = np.log(priors)
        if self.calibration:
            log_priors = (log_priors + self.calibration.offsets) / self.scale
        return np.asarray(log_priors - self.factor.log_determinants / 2)

    @property
    def used_features(self) -> list[str]:
        return [self.features[j] for j in self.used]

    @property
    def columns_in_use(self) -> Ints:
        return self.used if self.encoding.is_plain else np.unique(self.encoding.owners[self.used])

    @property
    def ignored_columns(self) -> list[str]:
        """Those of the table's columns that have no effect."""
        names = self.encoding.names
        return [names[j] for j in np.delete(np.arange(len(names)), self.columns_in_use)]

    @property
    def n_parameters(self) -> int:
        return self.variant.n_parameters(*self.means.shape)

    @property
    def nbytes(self) -> int:
        """About the memory held: the parameters, their factors and the kernel's operands."""
        return 3 * (self.means.nbytes + self.covariance.nbytes)

    @overload
    def score(
        self, values: Floats, priors: Floats | None = None, *, absolute: Literal[True]
    ) -> Iterator[tuple[slice, AbsoluteScores]]: ...

    @overload
    def score(
        self, values: Floats, priors: Floats | None = None, *, absolute: bool = False
    ) -> Iterator[tuple[slice, Scores]]: ...

    def score(
        self, values: Floats, priors: Floats | None = None, *, absolute: bool = False
    ) -> Iterator[tuple[slice, Scores]]:
        """Score rows (N, all features) in cache-sized blocks.

        Probabilities need only differences between classes; `absolute` gives `AbsoluteScores`.
        """
        constants = None if priors is None else self.constants(priors)[:, None]
        for start in range(0, len(values), self.kernel.block_rows):
            at = slice(start, start + self.kernel.block_rows)
            if absolute:
                distances, common = self._distances(self.used_values(values[at]))
                log_determinants = self.factor.log_determinants[:, None]
                yield (
                    at,
                    self._absolute(distances, common, log_determinants, priors, len(self.used)),
                )
            else:
                yield at, self.score_blocks([values[at]], constants)

    @np.errstate(over="ignore", invalid="ignore")
    def score_blocks(self, blocks: Sequence[Floats], constants: Floats | None = None) -> Scores:
        """Score blocks of up to `kernel.block_rows` as one, each to the bit as `score` would."""
        if constants is None:
            constants = self._own_constants
        if len(self.ignored):
            blocks = list(map(self.used_values, blocks))
        # BLAS rounds differently for different shapes, so blocks are not joined until afterwards.
        parts = [self.kernel.relative_scores(block, constants) for block in blocks]
        relative = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        self._check_finite(blocks, relative)
        if self.calibration:
            relative *= self.scale
        return Scores(relative)

    @np.errstate(over="ignore", invalid="ignore")
    def score_incomplete(self, rows: Floats, priors: Floats | None) -> AbsoluteScores:
        """Score rows (N, D) that each have the same number of NaN, and at least one number."""
        missing = np.isnan(rows)
        deviations = np.where(missing, 0, rows - self.means[:, None])
        distances, log_determinants = self.factor.marginal(deviations, missing)
        self._check_finite([rows], distances)
        return self._absolute(distances, None, log_determinants, priors, int((~missing[0]).sum()))

    def _absolute(
        self,
        distances: Floats,
        common: Floats | None,
        log_determinants: Floats,
        priors: Floats | None,
        n_observed: int,
    ) -> AbsoluteScores:
        log_priors = np.log(self.priors if priors is None else priors)[:, None]
        constants, calibration = (
            log_priors - log_determinants / 2,
            self.calibration_over(n_observed),
        )
        return AbsoluteScores(distances, common, constants, log_priors, n_observed, calibration)

    def distances(self, rows: Floats) -> Floats:
        """Squared Mahalanobis distances (K, N) of rows (N, D)."""
        distances, common = self.kernel.distances(rows)
        return distances if common is None else distances + common

    def marginal(self, columns: Ints) -> Model:
        """The model of some of the used features alone."""
        if len(self.features) == len(self.used) and np.array_equal(columns, self.used):
            return self
        encoding = Encoding.of_numbers(tuple(self.features[j] for j in self.used[columns]))
        covariance = self.variant.structure.select(self.covariance, columns)
        parameters = self.priors, self.means.take(columns, axis=1), covariance
        model = Model(self.variant, encoding, np.arange(len(columns)), self.classes, *parameters)
        return model.calibrated(self.calibration_over(len(columns)))

    @np.errstate(over="ignore", invalid="ignore")
    def _distances(self, rows: Floats) -> tuple[Floats, Floats | None]:
        distances, common = self.kernel.distances(rows)
        self._check_finite([rows], distances if common is None else distances + common)
        return distances, common

    def used_values[Scalar: np.generic](self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Rows (N, all features) without the ignored ones."""
        return values.take(self.used, axis=1) if len(self.ignored) else values

    def frequencies_of(self, column: int) -> Floats:
        """(K, outcomes), for a column of the table that has indicators."""
        assert self.frequencies is not None
        return self.frequencies[:, self.encoding.outcomes_by_column[column]]

    def numbers_of(self, values: Floats) -> Floats:
        """What the Gaussians see of rows (N, all features)."""
        return self.used_values(values)

    def _check_finite(self, blocks: Sequence[Floats], distances: Floats) -> None:
        # One dot product is the cheapest complete test, and leaves room for later sums.
        if math.isfinite(np.vdot(distances, distances)):
            return
        rows = np.concatenate(blocks)
        row = rows[np.argmax(np.abs(distances).max(axis=0))]
        deviations = np.sqrt(self.variant.structure.variances(self.covariance, len(row)))
        column = int(np.nanargmax((np.abs(row - self.means) / deviations).max(axis=0)))
        raise InvalidError(
            "out_of_range",
            f"The value {row[column]:g} of {quote(self.used_features[column])} is too far from "
            "the classes to score in double precision. Check its units, and send null for a "
            "value that was not measured.",
        )
