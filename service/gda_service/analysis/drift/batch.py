"""Sum a stream of unlabelled rows, in memory that does not grow with it."""

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.indicators import Overall
from gda_service.core.types import Floats

# In training deviations. Its fourth power can still be summed.
_FURTHEST = 1e60
# Rows that have passed through single precision are off by this share of their values.
_SINGLE_PRECISION = 1e-7
_MOST_PROBABILITIES, _FEWEST_KEPT_ROWS = 1_000_000, 2000
_MOST_ITERATIONS, _MOST_WORK, _CONVERGED = 1000, 5e8, 1e-6


class NumberSums:
    """Of each number's deviations from its training mean, in `units`, where it was measured."""

    def __init__(self, training: Overall) -> None:
        self._training, size = training, len(training.means)
        self.is_constant = training.deviations == 0
        magnitudes = np.where(training.means == 0, 1, np.abs(training.means))
        self.units = np.where(self.is_constant, magnitudes, training.deviations)
        self.counts, self._lagged, self._gap_changes = np.zeros((3, size))
        self._powers = np.zeros((3, size))

    @np.errstate(over="ignore")
    def add(self, numbers: Floats) -> None:
        deviations = numbers - self._training.means
        deviations /= self.units
        gaps = np.isnan(deviations)
        self.counts += len(gaps) - gaps.sum(axis=0)
        self._gap_changes += np.count_nonzero(np.diff(gaps, axis=0), axis=0)
        deviations[gaps] = 0
        deviations[:, self.is_constant] *= (
            np.abs(deviations[:, self.is_constant]) > _SINGLE_PRECISION
        )
        np.clip(deviations, -_FURTHEST, _FURTHEST, out=deviations)
        squares = deviations * deviations
        self._lagged += np.einsum("nd,nd->d", *[np.diff(deviations, axis=0)] * 2)
        self._powers += deviations.sum(0), squares.sum(0), np.einsum("nd,nd->d", squares, squares)

    @property
    def moments(self) -> Floats:
        """(3, numbers): the means of the first, second and fourth powers."""
        return self._powers / np.maximum(self.counts, 1)

    def autocorrelations(self, n_rows: int) -> Floats:
        """(2, numbers): of each one's values, and of its gaps."""
        means, squares, _ = self.moments
        by_chance = 2 * np.maximum(self.counts - 1, 1) * np.maximum(squares - means**2, 0)
        gap_changes = _of_runs(self._gap_changes, np.array([self.counts, n_rows - self.counts]))
        return np.array([1 - self._lagged / np.maximum(by_chance, 1e-300), gap_changes])


def _of_runs(n_changes: Floats, counts: Floats) -> Floats:
    """Like a correlation: how much more seldom an outcome changes than it would by chance."""
    by_chance = counts.sum(axis=0) - (counts**2).sum(axis=0) / counts.sum(axis=0)
    return np.asarray(1 - n_changes / np.maximum(by_chance, 1e-9))


class LevelCounts:
    """For each category: the rows with each level, then with any other, and then with a gap."""

    def __init__(self, encoding: Encoding) -> None:
        self.columns = [j for j, column in enumerate(encoding.columns) if not column.size]
        self._cells = encoding.cell_starts[self.columns]
        self._n_levels = np.array([len(encoding.columns[j].levels) for j in self.columns], np.intp)
        self._starts = np.append(0, np.cumsum(self._n_levels + 2))
        self._counts = np.zeros(self._starts[-1])
        self._changes = np.zeros(len(self.columns))

    def add(self, cells: Floats) -> None:
        codes = np.minimum(cells[:, self._cells], self._n_levels)
        codes = np.where(np.isnan(codes), self._n_levels + 1, codes).astype(np.intp)
        self._counts += np.bincount(
            (codes + self._starts[:-1]).ravel(), minlength=len(self._counts)
        )
        self._changes += np.count_nonzero(np.diff(codes, axis=0), axis=0)

    def of(self, at: int) -> Floats:
        return self._counts[self._starts[at] : self._starts[at + 1]]

    def autocorrelation(self, at: int) -> Floats:
        return _of_runs(self._changes[at, ...], self.of(at))


class ClassMixture:
    """The class shares under which rows are likeliest (Saerens, Latinne and Decaestecker 2002)."""

    def __init__(self, priors: Floats) -> None:
        self._priors, self._generator = priors, np.random.default_rng(0)
        self._room = max(_MOST_PROBABILITIES // len(priors), _FEWEST_KEPT_ROWS)
        self._kept: list[Floats] = []
        self._rate = 1.0

    def add(self, probabilities: Floats) -> None:
        """(N, K), under the priors. Of a long stream, a random sample is kept."""
        self._kept.append(self._thinned(probabilities, self._rate))
        while sum(map(len, self._kept)) > self._room:
            self._kept, self._rate = [self._thinned(np.vstack(self._kept), 0.5)], self._rate / 2

    def shares(self) -> Floats:
        """By expectation-maximisation. One more row, mixed as the priors are, settles any tie."""
        likelihoods, shares = np.vstack(self._kept) / self._priors, self._priors
        for _ in range(min(_MOST_ITERATIONS, int(_MOST_WORK / likelihoods.size) + 1)):
            expected = shares * (1 / (likelihoods @ shares) @ likelihoods) + self._priors
            earlier, shares = shares, expected / expected.sum()
            if np.abs(shares - earlier).max() < _CONVERGED:
                break
        return shares

    def _thinned(self, rows: Floats, rate: float) -> Floats:
        return rows[self._generator.random(len(rows)) < rate]
