"""Classify rows."""

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import is_small, place_for, scores_briefly
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.negotiation import preferred
from gda_service.api.http.replies import Reply, reply_of
from gda_service.api.metrics import Predicted
from gda_service.api.routes.examples import NEW_LEAF
from gda_service.budget import Budget
from gda_service.errors import InvalidError
from gda_service.prediction.outputs import (
    OF_TYPICALITY,
    RELATIVE_OUTPUTS,
    Predictions,
    cells_per_row,
)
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
_NPY, _CSV = Format.NPY.value, Format.CSV.value
_OTHER_REPLIES = {PredictOptions: (_CSV,), PosteriorOptions: (_NPY, _CSV)}
_PREDICT = {
    "options": PredictOptions,
    "body": PredictRequest,
    "reply": Prediction,
    "other_replies": _OTHER_REPLIES[PredictOptions],
    "hot": True,
}
_POSTERIOR = {
    "options": PosteriorOptions,
    "body": PosteriorRequest,
    "reply": Posterior,
    "other_replies": _OTHER_REPLIES[PosteriorOptions],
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
    """The class of each row: the most probable, unless the version or the call has another rule.

    With `Accept: text/csv` the reply is a table, with a line for each row.
    """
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

    With `Accept: text/csv` the reply is a table, and with `Accept: application/x-npy` the matrix of
    probabilities alone. The header `GDA-Model-Version` then says which version answered.
    """
    return await _classify(call, PosteriorOptions)


async def _classify(call: Call, schema: type[PredictOptions]) -> Reply:
    payload = await read_payload(call, files=True)
    if (ref := call.path.get("ref") or (await call.body_options(payload, schema)).model) is None:
        raise InvalidError(
            "no_model", 'Give "model": a name, or name@version or name@alias. See GET /models.'
        )
    form = preferred(call, *_OTHER_REPLIES[schema])
    small = is_small(payload)
    if small and not form and (reply := await call.services.batcher.submit(payload, ref, schema)):
        return reply
    version = await call.version(ref)
    # The first CSV reply imports Polars, which would hold up the event loop.
    is_brief = (
        small and form != _CSV and _is_brief(payload, version.predictor, payload.options(schema))
    )
    place = place_for(payload, is_brief=is_brief)
    reply = await call.run(_classified, payload, version, schema, ref, form, place=place)
    call.services.metrics.count_predictions(version, reply.predicted)
    return reply


def _is_brief(payload: Payload, predictor: Predictor, options: PredictOptions) -> bool:
    """Gaps, unseen levels, typicality and costs can make even a few rows slow."""
    outputs = _outputs(predictor, options)
    if predictor.encoding.has_indicators:
        return False
    if options.missing != "error" or OF_TYPICALITY.intersection(outputs) or options.costs:
        return False
    cells = predictor.cells_per_label + cells_per_row(outputs, len(predictor.classes))
    absolute = not RELATIVE_OUTPUTS.issuperset(outputs)
    return scores_briefly(predictor, payload, cells, absolute=absolute)


def _classified(
    payload: Payload,
    version: Version,
    schema: type[PredictOptions],
    ref: str,
    form: str | None,
    budget: Budget,
) -> Reply:
    options, predictor = payload.options(schema), version.predictor
    if options.model not in (None, ref):
        raise InvalidError(
            "two_models", 'The path and "model" name different models. Leave "model" out.'
        )
    if form == _NPY and (getattr(options, "include", None) or options.id or options.novelty):
        raise InvalidError(
            "npy_has_no_extras",
            'A .npy reply holds only probabilities. Drop "include", "id" and "novelty", or accept '
            "JSON.",
        )
    wanted = _outputs(predictor, options)
    predictions = predictor.classify(payload.dataset(options), options, wanted, budget)
    positions, outputs = predictions
    if form:
        headers = [(b"gda-model-version", b"%d" % version.number)]
        if form == _NPY:
            body, media_type = [npy_bytes(outputs["probabilities"])], form
        else:
            body, media_type = _as_csv(predictor, options, predictions), f"{form}; charset=utf-8"
        reply = Reply(body, 200, media_type.encode(), headers, n_rows=len(positions))
    else:
        fields = {"classes": predictor.classes, "labels": predictor.labels_at(positions)}
        reply = reply_of(version, fields | outputs, len(positions))
    reply.predicted = Predicted.of(positions, outputs.get("novel"))
    return reply


def _as_csv(predictor: Predictor, options: PredictOptions, predictions: Predictions) -> list[bytes]:
    from gda_service.tables.csv.writing import PredictionTable  # Too slow an import for start-up.

    positions, outputs = predictions
    columns = {name: values for name, values in outputs.items() if name not in ("ids", "notes")}
    table = PredictionTable(predictor.classes, options.id)
    return table.lines(positions, columns, outputs.get("ids"))


def _outputs(predictor: Predictor, options: PredictOptions) -> tuple[str, ...]:
    novel = ("novel",) * bool(predictor.novelty(options))
    if isinstance(options, PosteriorOptions):
        return ("probabilities", *dict.fromkeys(options.include or ()), *novel)
    return novel
