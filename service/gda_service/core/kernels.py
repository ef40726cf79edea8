"""Squared Mahalanobis distances from a block of rows to every class.

Each kernel serves all classes with a few matrix products about one common centre. That cancels
digits when a row is much nearer its class than the class is to the centre, so each also knows the
distance below which its result is doubtful, and those few are recomputed about the class's mean.

Results are (K, N): reductions over classes then run along contiguous rows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gda_service.core.factors import Factor
from gda_service.core.linalg import deviations_from, standardise
from gda_service.core.types import Floats

# A result this much smaller than the terms it came from has lost four of its sixteen digits.
_CANCELLATION = 1e-4
# A floor is the distance below which a class's result is recomputed. While none is above
# this, the absolute error stays near 1e-11 and probabilities are exact.
_HARMLESS_FLOOR = 10.0
_CACHED_NUMBERS = 65_536
# Below this, the calls that the fast forms make cost more than the arithmetic that they save.
_FEW_NUMBERS = 1024
_NARROWEST_PANEL = 8
_MOST_PANELS = 16
_PANEL_HEIGHT = 96
# Enough to repay a call for each panel. Not a power of two, to avoid cache conflicts.
_FEWEST_WHITENED_ROWS = 520


class Kernel(ABC):
    """Distances to K classes whose means are (K, D)."""

    block_rows: int
    flops_per_row: int
    _floors: Floats  # (K, 1)

    def __init__(self, means: Floats, factor: Factor) -> None:
        self._means = means
        self._stacked_means = means[:, None]
        self._factor = factor
        self._centre: Floats = means[0] + (means - means[0]).mean(axis=0)
        self._offsets = means - self._centre
        self._prepare(*means.shape)
        self.is_safe = bool(self._floors.max() <= _HARMLESS_FLOOR)

    @abstractmethod
    def _prepare(self, n_classes: int, n_features: int) -> None:
        """Precompute the products' operands, and set the attributes declared above."""

    @abstractmethod
    def distances(self, rows: Floats) -> tuple[Floats, Floats | None]:
        """Distances (K, N), and a term (N,) that is left out of every class's, if any."""

    @abstractmethod
    def relative_scores(self, rows: Floats, constants: Floats) -> Floats:
        """`constants`, (K, 1), less half the distances; only differences between classes hold."""

    def _centred(self, rows: Floats) -> Floats:
        """As (D, N)."""
        return deviations_from(self._centre, rows).T

    def _recompute(self, rows: Floats, distances: Floats) -> None:
        doubtful = distances < self._floors
        for k in np.flatnonzero(doubtful.any(axis=1)).tolist():
            at = np.flatnonzero(doubtful[k])
            distances[k, at] = self._factor.distances(rows[at] - self._means[k], k)


class LinearKernel(Kernel):
    """One covariance for all classes: |x - m|^2 = |x|^2 - 2 m'x + |m|^2 in its metric.

    The first term is the same for every class. Leaving it out is cheaper, and keeps the odds exact
    however far the row is.
    """

    def _prepare(self, n_classes: int, n_features: int) -> None:
        solved = self._factor.solve(self._offsets, 0)
        terms = solved * self._offsets
        self._slopes = solved
        self._heights = terms.sum(axis=1, keepdims=True) / -2
        self._floors = _CANCELLATION * np.abs(terms).sum(axis=1, keepdims=True)
        # Near the origin, centring the K products is as exact as centring the D features.
        reach = _CANCELLATION * (np.abs(solved) @ np.abs(self._centre)).max()
        centres_products = n_classes < n_features and reach < _HARMLESS_FLOOR / 10
        self._at_centre = solved @ self._centre[:, None] if centres_products else None
        # Rows that are only read need no room in the cache.
        copied = 0 if centres_products else n_features
        self.block_rows = _block_rows(copied + n_classes + n_features // 8, self._slopes.size)
        self.flops_per_row = 2 * self._slopes.size

    def _products(self, rows: Floats) -> Floats:
        if self._at_centre is None:
            return np.asarray(self._slopes @ self._centred(rows))
        products: Floats = self._slopes @ rows.T
        products -= self._at_centre
        return products

    def distances(self, rows: Floats) -> tuple[Floats, Floats | None]:
        centred = self._centred(rows)
        distances = self._slopes @ centred
        distances += self._heights
        distances *= -2
        common = self._factor.distances(centred.T, 0)
        whole = distances + common
        doubtful = (whole < self._floors).any(axis=0)
        if doubtful.any():
            self._recompute(rows, whole)
            distances[:, doubtful] = whole[:, doubtful]
            common[doubtful] = 0
        return distances, common

    def relative_scores(self, rows: Floats, constants: Floats) -> Floats:
        if not self.is_safe:
            return constants - self.distances(rows)[0] / 2
        scores = self._products(rows)
        scores += self._heights + constants
        return scores


class _PerClassKernel(Kernel):
    @abstractmethod
    def _expanded(self, rows: Floats) -> Floats:
        """The fast form of the distances."""

    def distances(self, rows: Floats) -> tuple[Floats, Floats | None]:
        return self._whole(rows, check=True), None

    def relative_scores(self, rows: Floats, constants: Floats) -> Floats:
        scores = self._whole(rows, check=not self.is_safe)
        scores *= -0.5
        scores += constants
        return scores

    def _whole(self, rows: Floats, check: bool) -> Floats:
        if len(rows) * self._means.size <= _FEW_NUMBERS:
            return self._factor.distances(rows - self._stacked_means)
        distances = self._expanded(rows)
        if check:
            self._recompute(rows, distances)
        return distances


class DiagonalKernel(_PerClassKernel):
    """Each class has its own variances: sum of p (x - m)^2 = p x^2 - 2 p m x + p m^2."""

    def _prepare(self, n_classes: int, n_features: int) -> None:
        self._precisions = self._factor.whitening[:, 0] ** 2
        self._slopes = -2 * self._precisions * self._offsets
        self._intercepts = (self._precisions * self._offsets**2).sum(axis=1, keepdims=True)
        self._floors = _CANCELLATION * self._intercepts
        self.block_rows = _block_rows(n_features + 2 * n_classes, self._slopes.size)
        self.flops_per_row = 4 * self._slopes.size

    def _expanded(self, rows: Floats) -> Floats:
        centred = self._centred(rows)
        distances: Floats = self._slopes @ centred
        if self._precisions.shape[1] == 1:
            distances += self._precisions * np.einsum("dn,dn->n", centred, centred)
        else:
            distances += self._precisions @ np.square(centred, out=centred)
        distances += self._intercepts
        return distances


class _FullKernel(_PerClassKernel):
    _rows_at_once: int

    def _columns(self, rows: Floats, spare: int = 0) -> Iterator[tuple[slice, Floats]]:
        """A few rows at a time, as (1 + D + spare, N): ones, the centred features, and room."""
        for start in range(0, len(rows), self._rows_at_once):
            at = slice(start, start + self._rows_at_once)
            features = rows[at].T
            n_features, n_rows = features.shape
            columns = np.empty((1 + n_features + spare, n_rows))
            columns[0] = 1
            # A transposing copy followed by a subtraction is faster than doing both at once.
            columns[1 : 1 + n_features] = features
            columns[1 : 1 + n_features] -= self._centre[:, None]
            yield at, columns


class TriangularKernel(_FullKernel):
    """Each class has its own full covariance: |W x - W m|^2, many classes to a product.

    W is lower triangular, so it is cut into horizontal panels that stop at the diagonal, which
    saves up to half the arithmetic. A leading column of -W m meets a leading 1 in each row.
    """

    def _prepare(self, n_classes: int, n_features: int) -> None:
        whitening = self._factor.whitening
        shifts = whitening @ self._offsets[:, :, None]
        # Narrow panels waste least, but more of them than the root of D run too slowly each.
        n_panels = max(min(n_features // _NARROWEST_PANEL, math.isqrt(n_features), _MOST_PANELS), 1)
        edges = [n_features * panel // n_panels for panel in range(n_panels + 1)]
        per_group = min(max(_PANEL_HEIGHT // edges[1], 1), n_classes)
        self._groups: list[tuple[slice, list[Floats]]] = []
        for first in range(0, n_classes, per_group):
            classes, panels = slice(first, first + per_group), []
            for top, bottom in pairwise(edges):
                parts = -shifts[classes, top:bottom], whitening[classes, top:bottom, :bottom]
                panels.append(np.concatenate(parts, axis=2).swapaxes(0, 1).reshape(-1, bottom + 1))
            self._groups.append((classes, panels))
        # Here digits cancel before squaring, so the floor is the square of the usual one.
        terms = np.abs(whitening) @ np.abs(self._offsets)[:, :, None]
        self._floors = ((_CANCELLATION * terms) ** 2).sum(axis=1)
        operands = sum(panel.size for _, panels in self._groups for panel in panels)
        self._whitened_per_row = per_group * n_features
        self._rows_at_once = max(
            _CACHED_NUMBERS // (self._whitened_per_row + n_features), _FEWEST_WHITENED_ROWS
        )
        # Whitened rows fill the cache long before their distances do, so a block takes several.
        self.block_rows = self._rows_at_once * max(
            _CACHED_NUMBERS // (2 * n_classes * self._rows_at_once), 1
        )
        self.flops_per_row = 2 * operands

    def _expanded(self, rows: Floats) -> Floats:
        n_features = rows.shape[1]
        distances = np.empty((len(self._means), len(rows)))
        for at, centred in self._columns(rows):
            n_rows = centred.shape[1]
            whitened = np.empty((self._whitened_per_row, n_rows))
            for classes, panels in self._groups:
                end = 0
                for panel in panels:
                    height, width = panel.shape
                    np.matmul(panel, centred[:width], out=whitened[end : end + height])
                    end += height
                by_feature = whitened[:end].reshape(n_features, -1)
                squares = np.einsum("dn,dn->n", by_feature, by_feature)
                distances[classes, at] = squares.reshape(-1, n_rows)
        return distances


class QuadraticKernel(_FullKernel):
    """Each class has its own full covariance, and all weigh the same products of two features.

    With z = (1, x), a distance is z'A z. The products z_i z_j are formed once, so one long matrix
    product serves every class, where whitening makes D numbers for each and must then square them.
    Pairing each z_i with those up to half way round a ring gives every product in one call.
    """

    def _prepare(self, n_classes: int, n_features: int) -> None:
        precision, size = self._factor.precision(), n_features + 1
        slopes = np.matvec(precision, self._offsets)
        forms = np.empty((n_classes, size, size))
        forms[:, 0, 0] = np.vecdot(slopes, self._offsets)
        forms[:, 0, 1:] = forms[:, 1:, 0] = -slopes
        forms[:, 1:, 1:] = precision
        self._n_steps = size // 2 + 1
        steps, first = np.arange(self._n_steps)[:, None], np.arange(size)
        # A product stands for two entries, unless it is a square or is met from both sides.
        entries = np.where(2 * steps % size, 2, 1)
        self._weights = (forms[:, first, (first + steps) % size] * entries).reshape(n_classes, -1)
        reach = np.abs(self._offsets)
        terms = np.vecdot(np.matvec(np.abs(precision), reach), reach)
        self._floors = _CANCELLATION * terms[:, None]
        self.block_rows = _block_rows(n_classes + n_features, self._weights.size)
        self._rows_at_once = max(_CACHED_NUMBERS // self._weights.shape[1], 192)
        self.flops_per_row = 2 * self._weights.size

    def loses_few_digits(self, covariance: Floats) -> bool:
        """Here rounding grows with a covariance's condition number; in whitening, with its root."""
        correlations, deviations = standardise(covariance)
        whitening = self._factor.whitening * deviations[:, None]
        norms = [
            np.abs(m).sum(axis=1).max(axis=1) for m in (correlations, whitening.mT @ whitening)
        ]
        return bool(self._floors.max() <= 1 and _CANCELLATION * (norms[0] * norms[1]).max() <= 1)

    def _expanded(self, rows: Floats) -> Floats:
        size, n_steps = rows.shape[1] + 1, self._n_steps
        distances = np.empty((len(self._means), len(rows)))
        for at, ring in self._columns(rows, spare=n_steps):
            n_rows = ring.shape[1]
            ring[size:] = ring[:n_steps]
            turned = np.ndarray((n_steps, size * n_rows), float, ring, strides=ring.strides)
            products = np.multiply(turned, turned[0], order="C").reshape(-1, n_rows)
            np.matmul(self._weights, products, out=distances[:, at])
        return distances


def full_kernel(means: Floats, covariance: Floats, factor: Factor) -> Kernel:
    """The faster of the two for full covariances, unless it would be less exact."""
    n_classes, n_features = means.shape
    # Forming the products costs as much as scoring several classes, and more once out of the cache.
    if n_classes >= max(4, n_features / 2, n_features**2 / 128):
        kernel = QuadraticKernel(means, factor)
        if kernel.loses_few_digits(covariance):
            return kernel
    return TriangularKernel(means, factor)


def _block_rows(numbers_per_row: int, operands: int) -> int:
    """Few enough rows to stay in the CPU's cache, but enough to amortise loading the model."""
    fewest = 256 if operands >= 4 * numbers_per_row else 16
    return max(_CACHED_NUMBERS // numbers_per_row, fewest)
