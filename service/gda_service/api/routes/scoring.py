"""Classify rows."""

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import is_small, place_for, scores_briefly
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.negotiation import prefers
from gda_service.api.http.replies import Reply, reply_of
from gda_service.api.metrics import count_by_class
from gda_service.api.routes.examples import NEW_LEAF
from gda_service.budget import Budget
from gda_service.errors import InvalidError
from gda_service.prediction.outputs import RELATIVE_OUTPUTS, cells_per_row
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.scoring import (
    Posterior,
    PosteriorOptions,
    PosteriorRequest,
    Prediction,
    PredictOptions,
    PredictRequest,
)
from gda_service.store.versions import Version
from gda_service.tables.arrays import npy_bytes
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload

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
    payload = await read_payload(call, files=True)
    if (ref := call.path.get("ref") or (await call.body_options(payload, schema)).model) is None:
        raise InvalidError(
            "no_model", 'Give "model": a name, or name@version or name@alias. See GET /models.'
        )
    as_npy = schema is PosteriorOptions and prefers(call, Format.NPY.value)
    small = is_small(payload)
    if small and not as_npy and (reply := await call.services.batcher.submit(payload, ref, schema)):
        return reply
    version = await call.version(ref)
    is_brief = small and _is_brief(payload, version.predictor, payload.options(schema))
    place = place_for(payload, is_brief=is_brief)
    reply = await call.run(_classified, payload, version, schema, ref, as_npy, place=place)
    call.services.metrics.count_predictions(version, reply.predicted)
    return reply


def _is_brief(payload: Payload, predictor: Predictor, options: PredictOptions) -> bool:
    """Gaps, typicality and costs can make even a few rows slow."""
    outputs = _outputs(options)
    if options.missing != "error" or "typicality" in outputs or options.costs:
        return False
    cells = predictor.cells_per_label + cells_per_row(outputs, len(predictor.classes))
    absolute = not RELATIVE_OUTPUTS.issuperset(outputs)
    return scores_briefly(predictor, payload, cells, absolute=absolute)


def _classified(
    payload: Payload,
    version: Version,
    schema: type[PredictOptions],
    ref: str,
    as_npy: bool,
    budget: Budget,
) -> Reply:
    options, predictor = payload.options(schema), version.predictor
    if options.model not in (None, ref):
        raise InvalidError(
            "two_models", 'The path and "model" name different models. Leave "model" out.'
        )
    wanted = _outputs(options)
    if as_npy and (len(wanted) > 1 or options.id):
        raise InvalidError(
            "npy_has_no_extras",
            'A .npy reply holds only probabilities. Drop "include" and "id", or accept JSON.',
        )
    positions, outputs = predictor.classify(payload.dataset(options), options, wanted, budget)
    if as_npy:
        headers = [(b"gda-model-version", b"%d" % version.number)]
        reply = Reply(
            npy_bytes(outputs["probabilities"]), 200, _NPY, headers, n_rows=len(positions)
        )
    else:
        fields = {"classes": predictor.classes, "labels": predictor.labels_at(positions)}
        reply = reply_of(version, fields | outputs, len(positions))
    reply.predicted = count_by_class(positions)
    return reply


def _outputs(options: PredictOptions) -> tuple[str, ...]:
    if isinstance(options, PosteriorOptions):
        return ("probabilities", *dict.fromkeys(options.include or ()))
    return ()
