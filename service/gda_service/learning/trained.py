"""What learning gives: a predictor, and the statistics that let it go on learning."""

from typing import NamedTuple

from gda_service.core.statistics import Statistics
from gda_service.prediction.predictor import Predictor


class Trained(NamedTuple):
    predictor: Predictor
    statistics: Statistics | None  # None for a model given by its parameters
