"""What to expect of a model on new rows, given that it was picked for its held-out scores.

The best of many candidates is partly the luckiest. So the pick is made again on bootstrap samples
of the held-out scores, and each pick is measured on the rows that its sample missed (Tsamardinos,
Greasidou and Borboudakis 2018). How far those fall short of the best is taken off the winner.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gda_service.core.calibration import Calibration
from gda_service.core.types import Floats, Ints
from gda_service.learning.validation.held_out import HeldOut
from gda_service.learning.validation.losses import Losses, losses_by_row
from gda_service.prediction.ranking import Ranking
from gda_service.prediction.tally import RowResults
from gda_service.schemas.calibration import Validation

_DRAWS, _DRAWS_PER_AUC = 40, 3
_CAPPED, _BRIER = map(Losses._fields.index, ("capped_log_loss", "brier"))
_STANDARD_ERRORS = 2


class Scored(NamedTuple):
    held_out: HeldOut
    calibration: Calibration | None
    by_row: Floats  # from `losses_by_row`

    @classmethod
    def of(cls, held_out: HeldOut, calibration: Calibration | None) -> Self:
        scores = held_out.scores(calibration)
        results, is_right = RowResults.of(scores, held_out.codes), scores.best() == held_out.codes
        return cls(held_out, calibration, losses_by_row(results, is_right, held_out.joint))

    @property
    def scale(self) -> float:
        return self.calibration.scale if self.calibration else 1.0

    def losses(self, rows: Ints | slice = slice(None)) -> Losses:
        shares = self.held_out.averaging.shares[rows]
        return Losses.of(self.by_row[:, rows], shares / shares.sum())

    def clearly_beats(self, other: Scored) -> bool:
        """In capped log-loss or Brier score, on the same rows. A few outliers blur the first."""
        shares, size, _ = self.held_out.averaging
        gains = other.by_row[[_CAPPED, _BRIER]] - self.by_row[[_CAPPED, _BRIER]]
        means = gains @ shares
        errors = np.sqrt((gains - means[:, None]) ** 2 @ shares / size)
        return bool((means > _STANDARD_ERRORS * errors).any())

    def auc(self, classes: Sequence[int], rows: Ints | slice = slice(None)) -> float | None:
        """The mean over those classes."""
        codes, shares = self.held_out.codes[rows], self.held_out.averaging.shares[rows]
        chances = self.held_out.scores(self.calibration, rows).probabilities().T
        rankings = (
            Ranking.of(chances[k], shares * (codes == k), shares * (codes != k)) for k in classes
        )
        areas = [ranking.auc() for ranking in rankings if ranking.has_both]
        return float(np.mean(areas)) if areas else None


def expectation(winner: Scored, rivals: Sequence[Scored], n_rows: float) -> Validation:
    """`rivals` are what the winner was picked from. `n_rows` trained them."""
    codes, (shares, _, baseline) = winner.held_out.codes, winner.held_out.averaging
    classes = np.unique(codes).tolist()
    losses, auc = winner.losses(), winner.auc(classes)
    optimism = _optimism(rivals, classes) if rivals else np.zeros(3)
    return Validation(
        n_rows=float(n_rows),
        accuracy=max(losses.accuracy - float(optimism[0]), 0.0),
        log_loss=losses.log_loss + float(optimism[1]),
        auc=None if auc is None else float(np.clip(auc - optimism[2], 0, 1)),
        baseline_accuracy=min(float(np.bincount(codes, shares).max()), 1.0),
        baseline_log_loss=baseline,
    )


def _optimism(rivals: Sequence[Scored], classes: list[int]) -> Floats:
    """How far the best rival's accuracy, log-loss and AUC flatter it."""
    shares, generator = rivals[0].held_out.averaging.shares, np.random.default_rng(0)
    by_rival = np.array([rival.by_row[_CAPPED] for rival in rivals]) * shares
    best, optimism = rivals[by_rival.sum(axis=1).argmin()], np.zeros(3)
    for draw in range(_DRAWS):
        counts = np.bincount(generator.integers(len(shares), size=len(shares)), None, len(shares))
        pick, missed = rivals[(by_rival @ counts).argmin()], np.flatnonzero(counts == 0)
        if pick is best or not len(missed):
            continue
        ours, theirs = best.losses(missed), pick.losses(missed)
        optimism[:2] += (
            ours.accuracy - theirs.accuracy,
            theirs.capped_log_loss - ours.capped_log_loss,
        )
        # One class in a few draws estimates the mean over all of them, at a fraction of the cost.
        if draw % _DRAWS_PER_AUC == 0:
            one = [classes[generator.integers(len(classes))]]
            optimism[2] += _DRAWS_PER_AUC * (
                (best.auc(one, missed) or 0) - (pick.auc(one, missed) or 0)
            )
    return np.maximum(optimism / _DRAWS, 0)
