"""Score rows that have gaps, exactly, by integrating the missing features out.

The marginal of a Gaussian keeps the observed rows and columns of its covariance. There are two ways
to get there, and each pattern of gaps takes the cheaper. One factorises that observed block, and
serves all the pattern's rows with the usual kernel. The other works row by row from the factor that
the model has already, and factorises only the precision's missing block.
"""

from collections.abc import Iterator

import numpy as np

from gda_service.core.grouping import rows_by_code
from gda_service.core.model import Model
from gda_service.core.scores import Scores
from gda_service.core.types import Bools, Floats, Ints

# In floating-point operations, or what could have been done in the time.
_COST_OF_A_MODEL = 5e6
_COST_OF_AN_ELEMENT = 20
_NUMBERS_AT_ONCE = 1 << 17


class Patterns:
    """The rows (N, all features) of one request, grouped by which used features they lack."""

    def __init__(self, model: Model, values: Floats) -> None:
        self._model = model
        self._rows = model.used_values(values)
        missing = np.isnan(self._rows)
        # The extra column gives a model that uses no feature its one pattern.
        packed = np.packbits(np.column_stack([missing, np.zeros(len(missing), bool)]), axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
        _, first, self._pattern_of, counts = np.unique(keys, True, True, True)
        self._missing: Bools = missing[first]
        self._n_missing: Ints = self._missing.sum(axis=1)

        n_classes, n_features = model.means.shape
        gaps, n_covariances = self._n_missing.astype(float), len(model.covariance)
        observed = n_features - gaps
        factorising = _COST_OF_AN_ELEMENT * 10 * model.means.size
        per_row = np.full_like(gaps, _COST_OF_AN_ELEMENT * 4 * model.means.size)
        if model.variant.structure.has_correlations:
            factorising += 2 * observed**2 * (n_covariances * observed + n_classes)
            projections = gaps * (n_covariances * gaps / 2 + n_classes)
            per_row += 2 * n_features * (model.means.size + _COST_OF_AN_ELEMENT * projections)
        self._by_model = (gaps > 0) * (_COST_OF_A_MODEL + factorising)
        self._by_model += counts * model.kernel.flops_per_row
        self._by_row = np.where((observed > 0) & (gaps > 0), counts * per_row, np.inf)

    @property
    def work(self) -> float:
        """About how many floating-point operations `score` takes."""
        return float(np.minimum(self._by_model, self._by_row).sum())

    @property
    def work_with_models(self) -> float:
        """The same for going through all of `models`."""
        return float(self._by_model.sum())

    def models(self, chosen: Bools | None = None) -> Iterator[tuple[Ints, Ints, Model, Floats]]:
        """For each pattern: its rows, the used features that it has, their model and values."""
        for pattern, rows in rows_by_code(self._pattern_of, len(self._missing)):
            if chosen is None or chosen[pattern]:
                observed = np.flatnonzero(~self._missing[pattern])
                model = self._model.marginal(observed)
                yield rows, observed, model, self._rows[np.ix_(rows, observed)]

    def score(self, priors: Floats | None, absolute: bool) -> Iterator[tuple[Ints, Scores]]:
        """Like `Model.score`, in another order."""
        common = self._by_model <= self._by_row
        for rows, _, model, values in self.models(common):
            for at, scores in model.score(values, priors, absolute=absolute):
                yield rows[at], scores
        rare = np.flatnonzero(~common[self._pattern_of])
        n_classes, n_features = self._model.means.shape
        for n_missing, group in rows_by_code(self._n_missing[self._pattern_of[rare]], n_features):
            per_row = n_features * max(n_classes, len(self._model.covariance) * n_missing)
            step = max(_NUMBERS_AT_ONCE // per_row, 1)
            for start in range(0, len(group), step):
                rows = rare[group[start : start + step]]
                yield rows, self._model.score_incomplete(self._rows[rows], priors)
