"""Classify rows."""

from gda_service.api import costs
from gda_service.api.batching import LARGEST_BATCHED_BYTES
from gda_service.api.bodies import read_payload
from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.examples import NEW_LEAF
from gda_service.api.replies import Reply
from gda_service.operations.scoring import (
    classify,
    has_hidden_work,
    read_model_option,
    reply_cells_per_row,
)
from gda_service.schemas.scoring import (
    Posterior,
    PosteriorOptions,
    PosteriorRequest,
    Prediction,
    PredictOptions,
    PredictRequest,
)

routes = Routes()
_PREDICT = {"options": PredictOptions, "body": PredictRequest, "reply": Prediction, "hot": True}
_POSTERIOR = {
    "options": PosteriorOptions,
    "body": PosteriorRequest,
    "reply": Posterior,
    "hot": True,
}
_NAMED = NEW_LEAF | {"model": "leaves"}


@routes.add(
    "POST",
    "/predict",
    Section.SCORE,
    "Classify, naming the model in the body",
    example=_NAMED,
    **_PREDICT,
)
@routes.add(
    "POST", "/models/{ref}/predict", Section.SCORE, "Classify", example=NEW_LEAF, **_PREDICT
)
async def predict(call: Call) -> Reply:
    """The most probable class of each row."""
    return await _classify(call, PredictOptions)


@routes.add(
    "POST",
    "/posterior",
    Section.SCORE,
    "Class probabilities, naming the model in the body",
    example=_NAMED,
    **_POSTERIOR,
)
@routes.add(
    "POST",
    "/models/{ref}/posterior",
    Section.SCORE,
    "Class probabilities",
    example=NEW_LEAF | {"include": ["scores"]},
    **_POSTERIOR,
)
async def posterior(call: Call) -> Reply:
    """The probability of every class for each row, and whatever `include` names."""
    return await _classify(call, PosteriorOptions)


async def _classify(call: Call, schema: type[PredictOptions]) -> Reply:
    workers, payload = call.services.workers, await read_payload(call)
    if (ref := call.path.get("ref")) is None:
        ref = await workers.compute(costs.reading(payload), read_model_option, payload, schema)
    if payload.size <= LARGEST_BATCHED_BYTES and (
        rendered := await call.services.batcher.submit(payload, ref, schema)
    ):
        call.n_rows = rendered.n_rows
    else:
        version = await call.version(ref)
        cells_per_row = reply_cells_per_row(schema, version.model)
        brief = payload.size <= LARGEST_BATCHED_BYTES and not has_hidden_work(payload, schema)
        rendered = await call.score(
            payload, version, cells_per_row, classify, schema, ref, brief=brief
        )
    return Reply(rendered.body)
