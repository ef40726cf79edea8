"""One variant in a comparison: its fit to all the rows, and how it did on held-out ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gda_service.core.diagnostics import diagnose
from gda_service.core.fitting import Fit, log_likelihood
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.scores import Scores
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Ints, Note
from gda_service.learning.validation.folds import Block, Sample
from gda_service.learning.validation.losses import Losses, losses_by_row
from gda_service.learning.validation.winner import Candidate
from gda_service.prediction.tally import RowResults, Tally


@dataclass(frozen=True)
class Trial:
    """What all the entries share."""

    sample: Sample
    shares: Floats  # of each row, with the classes mixed as the priors say
    decide: Callable[[Scores], Ints]


@dataclass
class Entry:
    name: str
    spec: CovarianceSpec
    fitted: Fit
    bic: float
    notes: list[Note]
    trial: Trial
    folds: int | str = "loo"
    n_parameters: int = field(init=False)
    tally: Tally = field(init=False)
    _sums: Floats = field(init=False)  # of each loss, times the rows' shares

    def __post_init__(self) -> None:
        self.n_parameters = self.fitted.model.n_parameters
        self.start_again()

    @classmethod
    def of(
        cls, name: str, spec: CovarianceSpec, fitted: Fit, statistics: Statistics, trial: Trial
    ) -> Self:
        of_rows = log_likelihood(fitted, statistics) * statistics.size / statistics.total
        bic = fitted.model.n_parameters * math.log(statistics.size) - 2 * of_rows
        notes = [*fitted.repairs, *diagnose(statistics, spec, fitted.model)]
        return cls(name, spec, fitted, bic, notes, trial)

    def start_again(self) -> None:
        self.tally = Tally(len(self.trial.sample.classes))
        self._sums = np.zeros(len(Losses._fields))

    def add(self, block: Block) -> None:
        (rows, scores, joint), sample = block, self.trial.sample
        truth, weights = (
            sample.codes[rows],
            None if sample.weights is None else sample.weights[rows],
        )
        results = RowResults.of(scores, truth)
        self.tally.add(truth, self.trial.decide(scores), results, weights)
        winnable = np.isfinite(scores.score_of(truth))
        by_row = losses_by_row(results, scores.best() == truth, joint)
        self._sums += by_row[:, winnable] @ self.trial.shares[rows][winnable]

    def candidate(self) -> Candidate:
        return Candidate(self.spec, len(self.fitted.model.used), Losses(*self._sums.tolist()))
