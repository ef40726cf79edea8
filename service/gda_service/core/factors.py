"""Covariances in the factorised form that scoring needs, prepared once per model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gda_service.core.linalg import diagonals, inverse_cholesky
from gda_service.core.types import Bools, Floats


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
    def pull_back(self, whitened: Floats, of: int | None = None) -> Floats:
        """W' z for each row z: a direction of the whitened space as weights on the features."""

    @abstractmethod
    def precision(self, of: Sequence[int] | slice = slice(None)) -> Floats:
        """inv(C), shaped like the covariances."""

    @abstractmethod
    def marginal(self, deviations: Floats, missing: Bools) -> tuple[Floats, Floats]:
        """Distances (K, N) and log-determinants (G, N) over each row's observed features.

        `deviations`, (K, N, D), are 0 where `missing`, (N, D); every row lacks as many.
        """

    def solve(self, deviations: Floats, of: int | None = None) -> Floats:
        """inv(C) x for each row x."""
        return self.pull_back(self.whiten(deviations, of), of)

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
        return np.asarray(deviations @ self._of(of).mT)

    def pull_back(self, whitened: Floats, of: int | None = None) -> Floats:
        return np.asarray(whitened @ self._of(of))

    def precision(self, of: Sequence[int] | slice = slice(None)) -> Floats:
        whitening = self.whitening[of]
        return np.asarray(whitening.mT @ whitening)

    def marginal(self, deviations: Floats, missing: Bools) -> tuple[Floats, Floats]:
        # The marginal distance is the least over the missing values: what is left of W x once W's
        # missing columns are projected out. Their Gram matrix is the precision's missing block,
        # whose determinant turns |C| into the observed block's. Gram-Schmidt gives both.
        whitened = self.whiten(deviations)
        columns = self.whitening.mT[:, missing.nonzero()[1].reshape(len(missing), -1).T]
        log_determinants = self.log_determinants[:, None]
        for j in range(columns.shape[1]):  # (G, missing, N, D)
            column, later = columns[:, j], columns[:, j + 1 :]
            length = np.vecdot(column, column)
            log_determinants = log_determinants + np.log(length)
            whitened -= (np.vecdot(whitened, column) / length)[..., None] * column
            later -= (np.vecdot(later, column[:, None]) / length[:, None])[..., None] * column[
                :, None
            ]
        return np.vecdot(whitened, whitened), log_determinants


class ScalingFactor(Factor):
    """W scales each feature: (G, 1, D), or (G, 1, 1) when all variances are equal."""

    def __init__(self, covariance: Floats, n_features: int) -> None:
        self._shape = covariance.shape
        variances = covariance.reshape(len(covariance), -1)
        self.whitening = (1 / np.sqrt(variances))[:, None, :]
        self._log_variances = np.broadcast_to(np.log(variances), (len(variances), n_features))
        self.log_determinants = self._log_variances.sum(axis=1)

    def whiten(self, deviations: Floats, of: int | None = None) -> Floats:
        return deviations * self._of(of)

    def pull_back(self, whitened: Floats, of: int | None = None) -> Floats:
        return self.whiten(whitened, of)

    def precision(self, of: Sequence[int] | slice = slice(None)) -> Floats:
        squares = self.whitening[of] ** 2
        return squares.reshape(len(squares), *self._shape[1:])

    def marginal(self, deviations: Floats, missing: Bools) -> tuple[Floats, Floats]:
        return self.distances(deviations), self._log_variances @ ~missing.T
