"""The one rule by which `auto` and `/compare` pick among cross-validated models.

They are ranked by the log-loss of the held-out labels. Where that cannot tell them apart, as with
one class or classes far apart, the likelihood of the held-out rows decides. One that loses to the
base rates is picked only if all do.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gda_service.core.regularisation import CovarianceSpec
from gda_service.learning.validation.folds import Averaging
from gda_service.learning.validation.losses import Losses

# Log-losses this close are a tie.
TIE = 1e-4


@dataclass(frozen=True, eq=False)
class Candidate:
    spec: CovarianceSpec
    n_used: int  # features
    losses: Losses


@dataclass(frozen=True)
class Contest:
    shape: tuple[int, ...]  # classes and features
    averaging: Averaging

    def winner(self, candidates: Sequence[Candidate], plain: Candidate | None) -> Candidate:
        """The best, if it beats `plain`, the uncalibrated `qda` among them, by more than noise."""
        baseline = self.averaging.baseline
        useful = [each for each in candidates if each.losses.log_loss <= baseline] or candidates
        least = min(each.losses.capped_log_loss for each in useful)
        best = min((c for c in useful if c.losses.capped_log_loss <= least + TIE), key=self._tie)
        if plain is None or plain not in useful:
            return best
        beats = best.losses.beats(plain.losses, self.averaging, best.n_used == plain.n_used)
        return best if beats else plain

    def sort_key(self, candidate: Candidate) -> tuple[float, ...]:
        """Sorts first those that may yet win."""
        losses = candidate.losses
        rank = losses.log_loss > self.averaging.baseline, losses.capped_log_loss // TIE
        return *rank, *self._tie(candidate)

    def _tie(self, candidate: Candidate) -> tuple[float, ...]:
        """Sorts the likeliest first, then the simplest."""
        spec, likelihood = candidate.spec, round(candidate.losses.joint_log_loss, 9)
        size = spec.variant.n_parameters(*self.shape)
        shrinkage = 0.0 if spec.shrinkage == "auto" else spec.shrinkage
        # Rows that lie in a subspace are infinitely likelier under a model that knows it.
        return candidate.n_used, likelihood, size, -spec.pooling, -shrinkage
