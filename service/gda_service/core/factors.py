"""Covariances in the factorised form that scoring needs, prepared once per model."""

from abc import ABC, abstractmethod

import numpy as np

from gda_service.core.linalg import diagonals, inverse_cholesky
from gda_service.core.types import Floats


class Factor(ABC):
    """A stack of G covariances C, each with a whitening matrix W such that W C W' = I.

    Methods take deviations from a mean, shaped (G or K, N, D), or (N, D) together with `of`.
    """

    whitening: Floats
    log_determinants: Floats  # (G,)

    def _of(self, k: int | None) -> Floats:
        if k is None:
            return self.whitening
        selected: Floats = self.whitening[k if len(self.whitening) > 1 else 0]
        return selected

    @abstractmethod
    def whiten(self, deviations: Floats, of: int | None = None) -> Floats:
        """W x for each row x."""

    @abstractmethod
    def solve(self, deviations: Floats, of: int | None = None) -> Floats:
        """inv(C) x for each row x."""

    @abstractmethod
    def precision(self) -> Floats:
        """inv(C), shaped like the covariances."""

    def distances(self, deviations: Floats, of: int | None = None) -> Floats:
        """Squared Mahalanobis lengths."""
        whitened = self.whiten(deviations, of)
        lengths: Floats = np.vecdot(whitened, whitened)
        return lengths


class TriangularFactor(Factor):
    """W is the inverse of the Cholesky factor, (G, D, D)."""

    def __init__(self, covariance: Floats) -> None:
        self.whitening = inverse_cholesky(covariance)
        self.log_determinants = -2 * np.log(diagonals(self.whitening)).sum(axis=1)

    def whiten(self, deviations: Floats, of: int | None = None) -> Floats:
        return deviations @ self._of(of).mT

    def solve(self, deviations: Floats, of: int | None = None) -> Floats:
        return self.whiten(deviations, of) @ self._of(of)

    def precision(self) -> Floats:
        return self.whitening.mT @ self.whitening


class ScalingFactor(Factor):
    """W scales each feature: (G, 1, D), or (G, 1, 1) when all variances are equal."""

    def __init__(self, covariance: Floats, n_features: int) -> None:
        self._shape = covariance.shape
        variances = covariance.reshape(len(covariance), -1)
        self.whitening = (1 / np.sqrt(variances))[:, None, :]
        logs = np.broadcast_to(np.log(variances), (len(variances), n_features))
        self.log_determinants = logs.sum(axis=1)

    def whiten(self, deviations: Floats, of: int | None = None) -> Floats:
        return deviations * self._of(of)

    def solve(self, deviations: Floats, of: int | None = None) -> Floats:
        return deviations * self._of(of) ** 2

    def precision(self) -> Floats:
        return (self.whitening**2).reshape(self._shape)
