"""A finished, immutable classifier, and the one path by which it scores rows."""

import math
from collections.abc import Iterator
from typing import Final

import numpy as np

from gda_service.core.factors import Factor, ScalingFactor
from gda_service.core.kernels import Kernel, LinearKernel
from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints, Label
from gda_service.core.variants import Variant
from gda_service.errors import InvalidError, quote


class Model:
    """K Gaussians with their priors. D counts the features that are used."""

    def __init__(
        self,
        variant: Variant,
        features: tuple[str, ...],  # the columns of a row, ignored ones included
        used: Ints,  # (D,), ascending positions in `features`
        classes: tuple[Label, ...],
        priors: Floats,  # (K,)
        means: Floats,  # (K, D)
        covariance: Floats,  # (G, *structure's shape), all regular
    ) -> None:
        self.variant: Final = variant
        self.features: Final = features
        self.used: Final = used
        self.classes: Final = classes
        self.priors: Final = priors
        self.means: Final = means
        self.covariance: Final = covariance
        self.factor: Final[Factor] = (
            variant.structure.factor(covariance, len(used))
            if len(used)
            else ScalingFactor(np.ones(len(covariance)), 0)
        )
        linear = variant.shared or len(used) == 0
        kind = LinearKernel if linear else variant.structure.per_class_kernel
        with np.errstate(over="ignore", invalid="ignore"):
            self.kernel: Final[Kernel] = kind(means, self.factor)
        self._own_constants = self._constants(priors)

    def __reduce__(self) -> tuple[type["Model"], tuple[object, ...]]:
        # A helper process gets the parameters alone: they are a third of the whole.
        parameters = self.priors, self.means, self.covariance
        return Model, (self.variant, self.features, self.used, self.classes, *parameters)

    @property
    def used_features(self) -> list[str]:
        return [self.features[j] for j in self.used]

    @property
    def ignored(self) -> Ints:
        return np.delete(np.arange(len(self.features)), self.used)

    @property
    def ignored_features(self) -> list[str]:
        return [self.features[j] for j in self.ignored]

    @property
    def n_parameters(self) -> int:
        return self.variant.n_parameters(*self.means.shape)

    @property
    def nbytes(self) -> int:
        """About the memory held: the parameters, their factors and the kernel's operands."""
        return 3 * (self.means.nbytes + self.covariance.nbytes)

    def _constants(self, priors: Floats) -> tuple[Floats, Floats]:
        log_priors = np.log(priors)[:, None]
        return log_priors - self.factor.log_determinants[:, None] / 2, log_priors

    def score(
        self, values: Floats, priors: Floats | None = None, *, absolute: bool = False
    ) -> Iterator[tuple[slice, Scores]]:
        """Score rows (N, all features) in cache-sized blocks.

        Probabilities need only differences between classes; ask for `absolute` to get the rest.
        """
        constants, log_priors = self._own_constants if priors is None else self._constants(priors)
        kernel = self.kernel
        n_used = len(self.used)
        for start in range(0, len(values), kernel.block_rows):
            at = slice(start, start + kernel.block_rows)
            rows = values[at] if n_used == len(self.features) else values[at].take(self.used, 1)
            with np.errstate(over="ignore", invalid="ignore"):
                distances, common = kernel.distances(rows, absolute)
                self._check_finite(rows, distances if common is None else distances + common)
            yield at, Scores(distances, common, constants, log_priors, n_used)

    def _check_finite(self, rows: Floats, distances: Floats) -> None:
        # One dot product is the cheapest complete test, and leaves room for later sums.
        if math.isfinite(np.vdot(distances, distances)):
            return
        row = rows[np.argmax(np.abs(distances).max(axis=0))]
        deviations = np.sqrt(self.variant.structure.variances(self.covariance, len(row)))
        column = int(np.nanargmax((np.abs(row - self.means) / deviations).max(axis=0)))
        raise InvalidError(
            "out_of_range",
            f"The value {row[column]:g} of {quote(self.used_features[column])} is too far from "
            "the classes to score in double precision. Check its units, and send null for a "
            "value that was not measured.",
        )
