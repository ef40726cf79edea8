"""The chance that a new row of a class lies at least as far from its mean as a given one.

The mean and covariance are estimates, so new rows fall further out than the chi-square law says.
With n rows in the class and v degrees of freedom in its scatter, let u be the squared distance
under the unbiased covariance, times n / (n + 1). Over D observed features:

    full       u (v - D + 1) / (v D) is F(D, v - D + 1)    (Hotelling)
    spherical  u / D is F(D, v times all the features)
    diagonal   u is a sum of D independent F(1, v)

Where none of these holds, a version has the ranks of held-out distances instead. A mixed model adds
the deviance of a row's levels to its distance.
"""

from collections import Counter
from functools import lru_cache

import numpy as np

from gda_service.budget import FEWER_GAPS, Budget
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.relations import UNBROKEN, Relations
from gda_service.core.scores import AbsoluteScores
from gda_service.core.types import Floats, Ints, Note
from gda_service.errors import counted, listing
from gda_service.prediction.distance_ranks import standardised, tails_by_rank
from gda_service.schemas.calibration import DistanceRanks

# From here up, one F with the sum's mean and variance is within 1e-3 of its tail probability.
_ENOUGH_FREEDOM = 40
_TABLE_POINTS, _FEW_TABLES = 160, 3
_OPERATIONS_PER_TABLE = 1e9
_SMALLEST_INVERTED_TAIL = 1e-6
USUAL_NOVELTY = 0.01
_APPROXIMATE = Note(
    "approximate_typicality",
    "This model is regularised or repaired, or has categories or gaps, and it has no held-out "
    "distances to rank rows among, so typicality is only approximate. A fit to 20 rows or more has "
    "them.",
)


class Typicality:
    """Serves one request, and remembers what its notes should say."""

    def __init__(
        self,
        model: Model,
        sizes: Floats | None,
        spec: CovarianceSpec | None,
        distance_law: Floats | None,
        relations: Relations | None,
        ranks: DistanceRanks | None,
        budget: Budget,
    ) -> None:
        """`sizes` and `spec` are None if the parameters were given."""
        self._model, self._sizes, self._spec, self._ranks = model, sizes, spec, ranks
        self._distance_law, self._relations, self._budget = distance_law, relations, budget
        self._tables: set[tuple[int, float]] = set()
        self._n_broken: Counter[int] = Counter()  # rows, by the feature whose rule they break

    def __call__(self, scores: AbsoluteScores, classes: Ints) -> Floats:
        """Of each row, for the class at that position."""
        distances = (scores.distances().T + scores.deviances)[classes, np.arange(len(classes))]
        return self.tails(distances, classes, scores.n_observed + scores.n_outcomes)

    def broken_rules(self, values: Floats) -> Ints:
        """For each row, a feature that breaks a rule which held in all the training rows.

        That is `UNBROKEN` for most. The typicality of any other is 0.
        """
        if self._relations is None:
            return np.full(len(values), UNBROKEN)
        features = self._relations.broken(values, self._budget)
        self._n_broken.update(features[features != UNBROKEN].tolist())
        return features

    @property
    def needs_many_tables(self) -> bool:
        """A diagonal covariance's exact law is tabulated for each size of a small class."""
        variant, sizes = self._model.variant, self._sizes
        if sizes is None or variant.shared or variant.structure.ndim != 1:
            return False
        return len(np.unique(sizes[sizes <= _ENOUGH_FREEDOM])) > _FEW_TABLES

    def notes(self) -> list[Note]:
        is_exact = self._distance_law is None and not self._model.encoding.has_indicators
        notes = [] if is_exact or self._ranks else [_APPROXIMATE]
        if broken := self._n_broken:
            names = listing(self._model.features[feature] for feature, _ in broken.most_common())
            message = (
                f"Typicality is 0 for {counted(broken.total(), 'row')} in which {names} breaks a "
                "rule that held in every training row: it was constant, or fixed by other features."
            )
            notes.append(Note("broken_relation", message))
        return notes

    def tails(self, distances: Floats, classes: Ints, n_observed: Floats | float) -> Floats:
        """`distances`, (N,), are squared, and each is to the class at that position."""
        if not np.any(n_observed):
            return np.ones(len(distances))
        if self._ranks:
            return tails_by_rank(
                self._ranks, standardised(*self.as_f(distances, classes, n_observed))
            )
        from scipy.special import chdtrc, fdtrc  # Too slow an import for start-up.

        dimensions = np.full_like(distances, np.maximum(n_observed, 1))
        if self._sizes is None or isinstance(self._model, MixedModel):
            return np.asarray(chdtrc(dimensions, distances))
        ratios, numerator, denominator = self.as_f(distances, classes, n_observed)
        if self._distance_law is not None or self._model.variant.structure.ndim != 1:
            return np.asarray(fdtrc(numerator, denominator, ratios))
        unbiased, freedom = ratios * dimensions, denominator / len(self._model.used)
        # Rounding bounds the number of tables that fractional weights can call for.
        freedom = np.where(freedom < _ENOUGH_FREEDOM, np.round(freedom * 4) / 4, freedom)
        tables = {
            (int(dimensions[0]), v) for v in np.unique(freedom[freedom < _ENOUGH_FREEDOM]).tolist()
        }
        work = _OPERATIONS_PER_TABLE * len(tables - self._tables)
        self._budget.spend(work, FEWER_GAPS)
        self._tables |= tables
        return _tail_of_squared_t_sum(unbiased, dimensions, freedom)

    def as_f(
        self, distances: Floats, classes: Ints, n_observed: Floats | float
    ) -> tuple[Floats, Floats, Floats]:
        """As ratios, with the degrees of freedom of the F law that they follow, at least nearly."""
        model, sizes, spec = self._model, self._sizes, self._spec
        assert sizes is not None and spec is not None
        n, n_used, structure = sizes[classes], len(model.used), model.variant.structure
        dimensions = np.full_like(distances, np.maximum(n_observed, 1))
        if isinstance(model, MixedModel):
            return distances / dimensions, dimensions, np.full_like(distances, np.inf)
        distances = distances * n / (n + 1)
        if self._distance_law is not None:
            scale, numerator, denominator = self._distance_law[
                classes * (not model.variant.shared)
            ].T
            seen = dimensions / n_used
            return distances / (scale * seen), numerator * seen, denominator

        if model.variant.shared:
            size, n_means = np.full_like(n, sizes.sum()), len(sizes)
        else:
            size, n_means = n, 1
        freedom, divisor = size - n_means, size - spec.unbiased * n_means
        # Imported statistics can have fewer degrees of freedom than any whole rows could.
        freedom = np.maximum(freedom, dimensions if structure.has_correlations else 1)
        unbiased = distances * freedom / divisor
        if structure.has_correlations:
            spare = freedom - dimensions + 1
            return unbiased * spare / (freedom * dimensions), dimensions, spare
        return unbiased / dimensions, dimensions, freedom * n_used


def _tail_of_squared_t_sum(sums: Floats, dimensions: Floats, freedom: Floats) -> Floats:
    from scipy.special import fdtrc

    tails = np.empty(len(sums))
    matched = (freedom >= _ENOUGH_FREEDOM) | (dimensions == 1)
    d, v = dimensions[matched], freedom[matched]
    spare = 4 + (d + 2) * (v - 4) / 3
    # Each F(1, v) has the mean v / (v - 2); a single one needs no matching.
    scale = d * np.divide(v * (spare - 2), (v - 2) * spare, out=np.ones_like(v), where=d > 1)
    tails[matched] = fdtrc(d, spare, sums[matched] / scale)
    for pair in set(zip(dimensions[~matched].tolist(), freedom[~matched].tolist(), strict=True)):
        rows = ~matched & (dimensions == pair[0]) & (freedom == pair[1])
        logs, log_odds = _tail_table(*pair)
        at = np.log(sums[rows].clip(min=1e-300))
        # Past the table, one huge term makes the sum, and the tail falls as that term's does.
        beyond = np.maximum(at - logs[-1], 0) * pair[1] / 2
        tails[rows] = np.exp(-np.logaddexp(0, -np.interp(at, logs, log_odds)) - beyond)
    return tails


@lru_cache(maxsize=1024)
def _tail_table(dimensions: float, freedom: float) -> tuple[Floats, Floats]:
    """Logarithms of sums, and the log-odds of exceeding each, by inverting a Laplace transform.

    Given its chi-square denominator V, a squared t has the transform (1 + 2 s v / V)^(-1/2).
    Averaging over V is a trapezoid rule in log V, and the inversion is Abate and Whitt's Euler sum.
    """
    from scipy.special import binom, fdtri

    width = np.sqrt(2 / freedom)
    log_ratios = np.arange(-90 / freedom - 8 * width, 5 * width, min(width / 2, 0.4))
    mass = np.exp(freedom / 2 * (log_ratios - np.exp(log_ratios)))
    mass /= mass.sum()

    # Half the points cover the bulk, which is narrow when there are many terms; half the tail.
    lowest = dimensions * np.exp(-(6 + 20 / dimensions) * np.sqrt(2 / dimensions))
    typical = dimensions * fdtri(1, freedom, 0.85) * 1.5
    highest = 2 * typical + fdtri(1, freedom, 1 - _SMALLEST_INVERTED_TAIL / dimensions)
    half = _TABLE_POINTS // 2
    sums = np.geomspace([lowest, typical], [typical, highest], half, endpoint=False).T.ravel()

    n_plain, n_averaged, damping = 20 + int(1.5 * np.sqrt(dimensions)), 11, 18.4
    k = np.arange(n_plain + n_averaged + 1)
    averaging = binom(n_averaged, np.arange(n_averaged + 1)) / 2**n_averaged
    tails = np.empty(len(sums))
    for position, x in enumerate(sums):
        s = (damping + 2j * np.pi * k) / (2 * x)
        transform = (1 / np.sqrt(1 + 2 * s[:, None] * np.exp(-log_ratios))) @ mass
        terms = ((1 - transform**dimensions) / s).real * (-1.0) ** k
        terms[0] /= 2
        tails[position] = np.exp(damping / 2) / x * (terms.cumsum()[n_plain:] @ averaging)
    tails = np.minimum.accumulate(np.minimum(tails, 1 - 1e-9))
    usable = tails > _SMALLEST_INVERTED_TAIL / 10
    return np.log(sums[usable]), np.log(tails[usable] / (1 - tails[usable]))
