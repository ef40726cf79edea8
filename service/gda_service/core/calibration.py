"""Corrects probabilities for the classes not being quite the fitted Gaussians."""

from typing import NamedTuple

import numpy as np

from gda_service.core.types import Floats


class Calibration(NamedTuple):
    """The posterior is the softmax of log prior + offset + scale x log-likelihood."""

    scale: float  # the inverse of a temperature
    offsets: Floats  # (K,), or (K, N) if they differ by row

    def applied(self, log_likelihoods: Floats, log_priors: Floats) -> Floats:
        """Scores (K, N), from log-likelihoods (K, N) and log-priors (K, 1)."""
        scores = log_likelihoods * self.scale
        scores += log_priors + self.offsets.reshape(len(scores), -1)
        return scores

    def with_share_of_offsets(self, of_features: float | Floats) -> Calibration:
        """The offsets correct the features' evidence, so with none measured the priors answer."""
        return Calibration(self.scale, np.multiply.outer(self.offsets, of_features))
