"""Corrects probabilities for the classes not being quite the fitted Gaussians."""

from typing import NamedTuple

from gda_service.core.types import Floats


class Calibration(NamedTuple):
    """The posterior is the softmax of log prior + offset + scale x log-likelihood."""

    scale: float  # the inverse of a temperature
    offsets: Floats  # (K,)

    def applied(self, log_likelihoods: Floats, log_priors: Floats) -> Floats:
        """Scores (K, N), from log-likelihoods (K, N) and log-priors (K, 1)."""
        scores = log_likelihoods * self.scale
        scores += log_priors + self.offsets[:, None]
        return scores

    def with_share_of_offsets(self, of_features: float) -> Calibration:
        """The offsets correct the features' evidence, so with none measured the priors answer."""
        return Calibration(self.scale, self.offsets * of_features)
