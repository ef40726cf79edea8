"""Choose each part's shrinkage and weight, by leave-one-out."""

from typing import NamedTuple

import numpy as np

from gda_service.budget import Budget
from gda_service.core.basis import Expander, PartName
from gda_service.core.blend import mean_variance
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats
from gda_service.core.variants import LDA
from gda_service.learning.flexible.stacking import stack
from gda_service.learning.tuning import Tuning
from gda_service.learning.validation.expectation import Scored, expectation
from gda_service.learning.validation.folds import Sample
from gda_service.learning.validation.held_out import HeldOut
from gda_service.learning.validation.scoreboard import UNRANKED, Findings, Rank
from gda_service.learning.validation.selection import climb
from gda_service.learning.validation.spectral import SpectralSearch
from gda_service.prediction.calibration import calibration_document
from gda_service.schemas.flexible import Flexible, Part

_SHRINKAGES = (0.85, 0.5, 0.15, 0.03, 0.003, 0.0003)


class _Choice(NamedTuple):
    shrinkage: float
    scored: Scored


def weigh_parts(
    statistics: Statistics, sample: Sample, found: Findings, priors: Floats, budget: Budget
) -> Tuning | None:
    """`found` is for the plain Gaussians. None if no other part earns a weight beside them."""
    held_out = found.scored.held_out
    if statistics.basis is None or not held_out.can_calibrate:
        return None
    choices: dict[PartName, _Choice] = {}
    rivals = list(found.rivals)
    expander = Expander(statistics.basis, sample.encoding)
    for name, features in expander.parts(expander.linear(sample.values)).items():
        tried = _shrinkages(statistics.parts[name], features.T, sample, priors, held_out, budget)
        choices[name] = min(tried, key=lambda choice: choice.scored.losses().capped_log_loss)
        rivals += (choice.scored for choice in tried)
    own = held_out.temperature()
    scales = np.array([own.scale, *(choice.scored.scale for choice in choices.values())])
    leads = np.array(
        [held_out.leads, *(choice.scored.held_out.leads for choice in choices.values())]
    )
    leads *= scales[:, None, None]
    weights = stack(leads, priors, sample.codes, held_out.averaging)
    if not weights[1:].any():
        return None

    scores = np.tensordot(weights, leads, 1) + np.log(priors)[:, None]
    whole = HeldOut(scores, priors, sample.codes, held_out.averaging)
    calibration = whole.calibration()
    weights *= calibration.scale
    parts = [Part(name="gaussian", weight=float(weights[0]))] + [
        Part(name=name, weight=weight, shrinkage=choice.shrinkage)
        for (name, choice), weight in zip(
            choices.items(), (weights * scales)[1:].tolist(), strict=True
        )
        if weight
    ]
    document = calibration_document(calibration, statistics.classes)
    assert document is not None
    return Tuning(
        calibration=calibration_document(own, statistics.classes),
        validation=expectation(Scored.of(whole, calibration), rivals, statistics.size),
        flexible=Flexible(n_rows=statistics.size, parts=parts, offsets=document.offsets),
    )


def _shrinkages(
    statistics: Statistics,
    rows: Floats,
    sample: Sample,
    priors: Floats,
    plain: HeldOut,
    budget: Budget,
) -> list[_Choice]:
    """Those on the way to the best."""
    budget.reserve(10 * statistics.nbytes + 6 * rows.nbytes + 30 * plain.leads.nbytes)
    expanded = Sample(statistics.encoding, sample.classes, rows, sample.codes, sample.weights)
    search = SpectralSearch(
        statistics, CovarianceSpec(LDA), expanded, budget, mean_variance(statistics)
    )
    tried: list[_Choice] = []
    deviances = search.shared()

    def rank(at: int) -> Rank:
        if (found := deviances(_SHRINKAGES[at])) is None:
            return UNRANKED
        held_out = HeldOut(
            np.log(priors)[:, None] - found / 2, priors, sample.codes, plain.averaging
        )
        tried.append(_Choice(_SHRINKAGES[at], Scored.of(held_out, held_out.temperature())))
        return (tried[-1].scored.losses().capped_log_loss,)

    climb(rank, 2, len(_SHRINKAGES))
    return tried
