"""The candidates that a search has tried, and which of them wins."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.scores import Scores
from gda_service.core.types import Floats
from gda_service.learning.validation.expectation import Scored
from gda_service.learning.validation.folds import Sample
from gda_service.learning.validation.held_out import LARGEST_SCORE, HeldOut
from gda_service.learning.validation.leave_one_out import NoClosedFormError
from gda_service.learning.validation.winner import TIE, Candidate, Contest

type Rank = tuple[float, ...]  # The best sorts first.
UNRANKED: Rank = (np.inf,)


class Findings(NamedTuple):
    winner: Candidate
    others: list[Candidate]  # from the best
    scored: Scored  # the winner, with its calibration if it is to have one
    rivals: list[Scored]


class Scoreboard:
    def __init__(
        self,
        shape: tuple[int, ...],  # classes and features
        sample: Sample,
        priors: Floats,
        plain: CovarianceSpec,  # `qda`, which is also judged without calibration
        calibrate: bool | None,  # None: unless that is kept
        n_kept: int,  # candidates whose scores there is room for
    ) -> None:
        self._codes, self._priors, self._plain_spec = sample.codes, priors, plain
        self._contest = Contest(shape, sample.averaging(priors))
        self._calibrate, self._n_kept = calibrate, n_kept
        self._tried: list[Candidate] = []
        self._kept: dict[Candidate, Scored] = {}
        self._plain: Candidate | None = None

    def add(
        self, spec: CovarianceSpec, n_used: int, blocks: Iterable[tuple[slice, Scores]]
    ) -> Rank:
        """`blocks` are its scores of the held-out rows."""
        try:
            with np.errstate(all="ignore"):
                scores = np.hstack([scores.by_class for _, scores in blocks])
        except NoClosedFormError:
            return UNRANKED
        if not np.abs(scores).max() < LARGEST_SCORE:
            return UNRANKED
        held_out, kept = (
            HeldOut(scores, self._priors, self._codes, self._contest.averaging),
            self._kept,
        )
        # Judged as they are, overconfident candidates would lose to worse, more timid ones.
        is_calibrated = self._calibrate is not False and held_out.can_calibrate
        scored = Scored.of(held_out, held_out.temperature() if is_calibrated else None)
        self._tried.append(candidate := Candidate(spec, n_used, scored.losses()))
        kept[candidate] = scored
        if spec == self._plain_spec:
            scored = Scored.of(held_out, None)
            self._plain = Candidate(spec, n_used, scored.losses())
            kept[self._plain] = scored
        if len(kept) > self._n_kept:
            del kept[max(self._calibrated(), key=self._contest.sort_key)]
        return self._contest.sort_key(candidate)

    def findings(self) -> Findings | None:
        if not self._tried:
            return None
        winner = self._contest.winner(list(self._kept), self._plain)
        is_plain = winner is self._plain
        winner = winner if is_plain else self._most_pooled(winner)
        scored = self._kept[winner]
        wants_calibration = not is_plain if self._calibrate is None else self._calibrate
        if wants_calibration and scored.held_out.can_calibrate:
            scored = Scored.of(scored.held_out, scored.held_out.calibration())
        others = sorted(self._tried, key=lambda candidate: candidate.losses.capped_log_loss)
        return Findings(winner, others, scored, list(self._kept.values()))

    def _calibrated(self) -> list[Candidate]:
        return [candidate for candidate in self._kept if candidate is not self._plain]

    def _most_pooled(self, best: Candidate) -> Candidate:
        """Of those with its structure that are within noise of it.

        Separate covariances can be very wrong about a row from a heavy tail, and those are rare.
        """

        def is_as_good(other: Candidate) -> bool:
            same = other.spec.variant.structure is best.spec.variant.structure
            return same and not self._kept[best].clearly_beats(self._kept[other])

        def preference(candidate: Candidate) -> tuple[float, float]:
            spec = candidate.spec
            return 1 if spec.variant.shared else spec.pooling, -candidate.losses.capped_log_loss

        if best.losses.capped_log_loss < TIE:
            return best
        return max([best, *filter(is_as_good, self._calibrated())], key=preference)
