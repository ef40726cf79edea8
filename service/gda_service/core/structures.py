"""The three shapes that a covariance can take. Every method works on a stack of them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gda_service.core.factors import Factor, ScalingFactor, TriangularFactor
from gda_service.core.kernels import DiagonalKernel, Kernel, full_kernel
from gda_service.core.linalg import add_to_diagonals, diagonals, eigenvalues_exceed, standardise
from gda_service.core.statistics import Statistics
from gda_service.core.types import Bools, Floats, Ints

# Of a correlation matrix. Below the first it counts as singular, and below the second an
# eigenvalue cannot be told from zero.
SMALLEST_EIGENVALUE = 1e-10
ROUNDING_EIGENVALUE = 1e-14
# Its reciprocal, times a squared deviation, must still fit in a double.
SMALLEST_VARIANCE = 1e-290


class Structure(ABC):
    """One way to constrain a covariance."""

    name: ClassVar[str]
    ndim: ClassVar[int]  # of one covariance
    has_correlations: ClassVar[bool] = False

    def shape(self, n_features: int) -> tuple[int, ...]:
        return (n_features,) * self.ndim

    def n_parameters(self, n_features: int) -> int:
        """Free numbers in one covariance."""
        return int(n_features**self.ndim) if n_features else 0

    def per_matrix(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """Shape one number per covariance so that it broadcasts against the stack."""
        return numbers.reshape(-1, *(1,) * self.ndim)

    def scatter(self, statistics: Statistics) -> Floats:
        """The part of the scatter that this structure estimates from."""
        return self.from_variances(statistics.squares)

    def select(self, covariance: Floats, columns: Ints) -> Floats:
        """The covariance of some of the features."""
        for axis in range(1, self.ndim + 1):
            covariance = covariance.take(columns, axis=axis)
        return covariance

    def dense(self, covariance: Floats, n_features: int) -> Floats:
        """As (G, D, D)."""
        return FULL.from_variances(self.variances(covariance, n_features))

    def is_regular(
        self, covariance: Floats, smallest: float = SMALLEST_EIGENVALUE, known: float = 0
    ) -> Bools:
        """Whether each covariance can be inverted reliably, (G,).

        `known` is a bound that the eigenvalues of its correlations are known to reach.
        """
        return np.asarray((self.variances(covariance, 1) > SMALLEST_VARIANCE).all(axis=1))

    def factor(self, covariance: Floats, n_features: int) -> Factor:
        return ScalingFactor(covariance, n_features)

    def per_class_kernel(self, means: Floats, covariance: Floats, factor: Factor) -> Kernel:
        return DiagonalKernel(means, factor)

    def coloured(self, covariance: Floats, noise: Floats) -> Floats:
        """Give standard normal rows one covariance (not a stack)."""
        return np.asarray(noise * np.sqrt(covariance))

    def trace_of_product(self, first: Floats, second: Floats, n_features: int) -> Floats:
        """tr(A B) for each pair, (G,)."""
        products = self.variances(first * second, n_features)
        return np.asarray(products.sum(axis=1))

    def with_variances_added(self, covariance: Floats, variances: Floats) -> Floats:
        """In place. `variances` are (G or 1, D)."""
        covariance += self.from_variances(variances)
        return covariance

    def in_units(self, covariance: Floats, variances: Floats) -> Floats:
        """The covariance once each feature is divided by the root of `variances`, (D,)."""
        return covariance / self.from_variances(variances[None])

    @abstractmethod
    def variances(self, covariance: Floats, n_features: int) -> Floats:
        """The diagonals, (G, D)."""

    @abstractmethod
    def from_variances(self, variances: Floats) -> Floats:
        """The nearest covariances of this structure to diagonal ones, given as (G, D)."""

    @abstractmethod
    def sampling_error(self, covariance: Floats, n_features: int) -> Floats:
        """n times the expected squared Frobenius error of an estimate from n Gaussian rows."""


class Full(Structure):
    name = "full"
    ndim = 2
    has_correlations = True

    def n_parameters(self, n_features: int) -> int:
        return n_features * (n_features + 1) // 2

    def scatter(self, statistics: Statistics) -> Floats:
        return statistics.scatter

    def dense(self, covariance: Floats, n_features: int) -> Floats:
        return covariance

    def is_regular(
        self, covariance: Floats, smallest: float = SMALLEST_EIGENVALUE, known: float = 0
    ) -> Bools:
        regular = super().is_regular(covariance)
        if known > 100 * smallest:
            return regular
        correlations, _ = standardise(covariance if regular.all() else covariance[regular])
        regular[regular] = eigenvalues_exceed(correlations, smallest)
        return regular

    def factor(self, covariance: Floats, n_features: int) -> Factor:
        return TriangularFactor(covariance)

    def per_class_kernel(self, means: Floats, covariance: Floats, factor: Factor) -> Kernel:
        return full_kernel(means, covariance, factor)

    def coloured(self, covariance: Floats, noise: Floats) -> Floats:
        return np.asarray(noise @ np.linalg.cholesky(covariance).T)

    def trace_of_product(self, first: Floats, second: Floats, n_features: int) -> Floats:
        return np.asarray(np.einsum("gij,gij->g", first, second))

    def with_variances_added(self, covariance: Floats, variances: Floats) -> Floats:
        return add_to_diagonals(covariance, variances)

    def in_units(self, covariance: Floats, variances: Floats) -> Floats:
        deviations = np.sqrt(variances)
        return np.asarray(covariance / np.outer(deviations, deviations))

    def variances(self, covariance: Floats, n_features: int) -> Floats:
        return diagonals(covariance)

    def from_variances(self, variances: Floats) -> Floats:
        return add_to_diagonals(np.zeros((*variances.shape, variances.shape[1])), variances)

    def sampling_error(self, covariance: Floats, n_features: int) -> Floats:
        traces: Floats = diagonals(covariance).sum(axis=1)
        return self.trace_of_product(covariance, covariance, n_features) + traces**2


class Diagonal(Structure):
    name = "diagonal"
    ndim = 1

    def variances(self, covariance: Floats, n_features: int) -> Floats:
        return covariance

    def from_variances(self, variances: Floats) -> Floats:
        return variances

    def sampling_error(self, covariance: Floats, n_features: int) -> Floats:
        return 2 * self.trace_of_product(covariance, covariance, n_features)


class Spherical(Structure):
    name = "spherical"
    ndim = 0

    def variances(self, covariance: Floats, n_features: int) -> Floats:
        return np.broadcast_to(covariance[:, None], (len(covariance), n_features))

    def from_variances(self, variances: Floats) -> Floats:
        if variances.shape[1] == 0:
            return np.ones(len(variances))  # With no feature, any positive number is as good.
        return np.asarray(variances.mean(axis=1))

    def sampling_error(self, covariance: Floats, n_features: int) -> Floats:
        return 2 * covariance**2


FULL, DIAGONAL, SPHERICAL = Full(), Diagonal(), Spherical()
