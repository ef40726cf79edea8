"""Classify rows."""

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution import placement as costs
from gda_service.api.execution.batcher import is_small
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.negotiation import prefers
from gda_service.api.http.replies import Reply
from gda_service.api.routes.examples import NEW_LEAF
from gda_service.prediction.outputs import (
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
from gda_service.tables.files import Format

routes = Routes()
_NPY = Format.NPY.value.encode()
_PREDICT = {"options": PredictOptions, "body": PredictRequest, "reply": Prediction, "hot": True}
_POSTERIOR = {
    "options": PosteriorOptions,
    "body": PosteriorRequest,
    "reply": Posterior,
    "other_replies": (Format.NPY.value,),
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
    """The probability of every class for each row, and whatever `include` names.

    With `Accept: application/x-npy` the reply is the matrix of probabilities alone, and its header
    `GDA-Model-Version` says which version answered.
    """
    return await _classify(call, PosteriorOptions)


async def _classify(call: Call, schema: type[PredictOptions]) -> Reply:
    workers, payload = call.services.workers, await read_payload(call, files=True)
    if (ref := call.path.get("ref")) is None:
        ref = await workers.compute(costs.options(payload), read_model_option, payload, schema)
    as_npy = schema is PosteriorOptions and prefers(call, Format.NPY.value)
    small = is_small(payload)
    if (
        small
        and not as_npy
        and (rendered := await call.services.batcher.submit(payload, ref, schema))
    ):
        call.n_rows = rendered.n_rows
        return Reply(rendered.body)
    version = await call.version(ref)
    brief = small and not has_hidden_work(payload, schema)
    # A matrix of doubles is copied, not spelt out, so it costs about a tenth as much.
    cells = reply_cells_per_row(schema, version.model) // (10 if as_npy else 1)
    rendered = await call.score(
        payload, version, cells, classify, schema, ref, as_npy, brief=brief, in_pieces=not as_npy
    )
    if as_npy:
        return Reply(rendered.body, 200, _NPY, [(b"gda-model-version", b"%d" % version.number)])
    return Reply(rendered.body)
