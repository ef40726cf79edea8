"""Score rows that have gaps, exactly, by integrating the missing features out.

The marginal of a Gaussian keeps the observed rows and columns of its covariance. There are two ways
to get there, and each pattern of gaps takes the cheaper. One factorises that observed block, and
serves all the pattern's rows with the usual kernel. The other works row by row from the factor that
the model has already, and factorises only the precision's missing block.

An ignored feature that is a combination of others stands in for them where they are missing.
"""

from collections.abc import Iterator

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.grouping import distinct_patterns, rows_by_code
from gda_service.core.model import Model
from gda_service.core.relations import Relations
from gda_service.core.scores import Scores
from gda_service.core.types import Bools, Floats, Ints

# In floating-point operations, or what could have been done in the time.
_COST_OF_A_MODEL = 5e6
_COST_OF_AN_ELEMENT = 20
_NUMBERS_AT_ONCE = 1 << 17


class Patterns:
    """The rows (N, all features) of one request, grouped by which used features they lack."""

    def __init__(self, model: Model, values: Floats, relations: Relations | None = None) -> None:
        self._model, self._values = model, values
        self._stand_ins = relations and relations.defining(model.ignored)
        dependents = self._stand_ins.dependents if self._stand_ins else model.used[:0]
        missing = np.isnan(values)
        missing[:, np.setdiff1d(model.ignored, dependents)] = False
        self._missing, self._pattern_of, counts = distinct_patterns(missing)
        lacks = model.used_values(self._missing)
        self._n_missing: Ints = lacks.sum(axis=1)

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
        self._has_stand_in: Bools = np.zeros(len(gaps), dtype=bool)
        if self._stand_ins and len(dependents):
            in_equation = lacks @ model.used_values(self._stand_ins.terms).T.astype(np.float64) > 0
            self._has_stand_in = np.any(in_equation & ~self._missing[:, dependents], axis=1)
            extra = self._stand_ins.elimination_work(gaps) + 6 * n_covariances * n_features**3
            self._by_model += self._has_stand_in * extra
            self._by_row[self._has_stand_in] = np.inf

    @property
    def work(self) -> float:
        """About how many floating-point operations `score` takes."""
        return float(np.minimum(self._by_model, self._by_row).sum())

    @property
    def work_with_models(self) -> float:
        """The same for going through all of `models`."""
        return float(self._by_model.sum())

    def models(self, chosen: Bools | None = None) -> Iterator[tuple[Ints, Ints, Model, Floats]]:
        """For each pattern: its rows, the features that count in them, their model and values."""
        for pattern, rows in rows_by_code(self._pattern_of, len(self._missing)):
            if chosen is not None and not chosen[pattern]:
                continue
            if self._stand_ins and self._has_stand_in[pattern]:
                yield rows, *self._with_stand_ins(self._stand_ins, self._missing[pattern], rows)
                continue
            observed = np.flatnonzero(~self._missing[pattern, self._model.used])
            columns = self._model.used[observed]
            yield rows, columns, self._model.marginal(observed), self._values[np.ix_(rows, columns)]

    @np.errstate(over="ignore", invalid="ignore")
    def _with_stand_ins(
        self, relations: Relations, missing: Bools, rows: Ints
    ) -> tuple[Ints, Model, Floats]:
        """The observed features, then each combination of missing ones that an equation gives."""
        model, values, equations = self._model, self._values[rows], relations.without(missing)[1]
        lacks = missing[model.used]
        columns = np.concatenate([model.used[~lacks], equations.dependents])
        combinations = equations.coefficients[:, model.used] * lacks
        weights = np.concatenate([np.eye(len(lacks))[~lacks], combinations])
        means = (model.means - relations.centre[model.used] * lacks) @ weights.T
        noise = np.concatenate([np.zeros((~lacks).sum()), equations.noise])
        parameters = model.priors, means, weights @ model.covariance @ weights.T + np.diag(noise**2)
        names = tuple(model.features[j] for j in columns)
        encoding, used = Encoding.of_numbers(names), np.arange(len(names))
        joint = Model(model.variant, encoding, used, model.classes, *parameters)
        known = values[:, model.used[~lacks]], -equations.residuals(values)
        return columns, joint.calibrated(model.calibration_over(len(names))), np.column_stack(known)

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
                yield (
                    rows,
                    self._model.score_incomplete(
                        self._model.used_values(self._values[rows]), priors
                    ),
                )
