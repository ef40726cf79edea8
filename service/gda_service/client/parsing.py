"""Replies as schemas. Fields that a newer server adds are ignored."""

import httpx
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from gda_service.client.transport import refusal
from gda_service.schemas.scoring import Prediction
from gda_service.tables.json.document import parse_reply
from gda_service.tables.json.integers import loads


class Posterior(Prediction):
    """The reply of `/posterior`, with its numbers as arrays that have a row for each row sent."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    probabilities: NDArray[np.float64]
    log_probabilities: NDArray[np.float64] | None = None
    scores: NDArray[np.float64] | None = None
    log_odds: NDArray[np.float64] | None = None
    log_likelihoods: NDArray[np.float64] | None = None
    log_density: NDArray[np.float64] | None = None
    mahalanobis: NDArray[np.float64] | None = None
    typicality: NDArray[np.float64] | None = None


_ARRAYS = Posterior.model_fields.keys() - Prediction.model_fields.keys()


def read[S: BaseModel](schema: type[S], reply: httpx.Response) -> S:
    try:
        content = reply.content
        fields = parse_reply(content, _ARRAYS) if schema is Posterior else loads(content)
        return schema.model_validate(fields, extra="ignore")
    except (ValueError, TypeError) as error:  # It is not JSON, or not of that shape.
        raise refusal(reply) from error
