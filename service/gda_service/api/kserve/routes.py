"""The protocol's routes, under /v2."""

import re
from collections.abc import Callable
from typing import Any

import orjson
from pydantic import BaseModel

from gda_service import __version__
from gda_service.api.call import Call
from gda_service.api.endpoint import Handler, Routes, Section
from gda_service.api.execution.placement import (
    LARGEST_JSON_ON_THE_LOOP,
    Place,
    place_for,
    scores_briefly,
)
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.guards import Access
from gda_service.api.http.problems import HEADERS, status_of
from gda_service.api.http.replies import Reply
from gda_service.api.kserve import inference
from gda_service.api.kserve.inference import BINARY, HEADER_LENGTH
from gda_service.errors import GdaError, UnreadableError
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.base import NoOptions
from gda_service.schemas.kserve import (
    InferenceReply,
    InferenceRequest,
    ModelMetadata,
    ModelReadiness,
    RepositoryIndex,
    ServerHealth,
    ServerMetadata,
)
from gda_service.store.reader import Reader
from gda_service.store.versions import Version
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload

PREFIX = "/v2"
_HEADER_LENGTH = HEADER_LENGTH.lower().encode()
_MOST_VERSIONS = 100
_NEW_LEAF = {
    "inputs": [{"name": "rows", "shape": [1, 2], "datatype": "FP64", "data": [12, 16]}],
    "outputs": [{"name": "predict"}, {"name": "predict_proba"}],
}

routes = Routes()


def protocol_error(error: GdaError) -> Reply:
    """The protocol's clients lose the message of an error in any other form."""
    status = status_of(error)
    return Reply(orjson.dumps({"error": error.detail}), status, headers=HEADERS.get(status, ()))


def _route(method: str, path: str, summary: str, **more: Any) -> Callable[[Handler], Handler]:
    return routes.add(
        method, PREFIX + path, Section.PROTOCOL, summary, on_error=protocol_error, **more
    )


def _of_model(method: str, action: str, summary: str, **more: Any) -> Callable[[Handler], Handler]:
    """Each route of a model is also one of a version."""
    newest = _route(method, f"/models/{{name}}{action}", summary, **more)
    path = f"/models/{{name}}/versions/{{version}}{action}"
    numbered = _route(method, path, f"{summary}, by version", **more)
    return lambda handler: numbered(newest(handler))


@_of_model(
    "POST",
    "/infer",
    "Classify tensors",
    body=InferenceRequest,
    example=_NEW_LEAF,
    reply=InferenceReply,
    other_replies=(BINARY,),
    hot=True,
)
async def infer(call: Call) -> Reply:
    """Labels (`predict`) and class probabilities (`predict_proba`), under MLServer's names.

    With binary tensors, a request or reply is its JSON followed by their bytes, and the header
    `Inference-Header-Content-Length` gives the length of the JSON.
    """
    payload, version = await read_payload(call, as_format=Format.JSON), await _version(call)
    length, header = _header_length(call, payload), None
    place = place_for(payload)
    if not payload.is_on_disk and length <= LARGEST_JSON_ON_THE_LOOP:
        # Only raw numbers are left to read, which does not hold the GIL for long.
        header = inference.read_header(payload, length)
        is_brief = _is_brief(payload, version.predictor, header, is_binary=length < payload.size)
        place = Place.LOOP if is_brief else Place.THREAD
    reply = await call.run(inference.infer, payload, version, length, header, place=place)
    call.services.metrics.count_predictions(version, reply.predicted)
    return reply


@_of_model("GET", "", "Describe a model's tensors", reply=ModelMetadata)
async def model_metadata(call: Call) -> Reply:
    """The names, types and shapes of its input and outputs."""
    version = await _version(call)
    after = max(version.number - _MOST_VERSIONS, 0)

    def numbers(reader: Reader) -> list[int]:
        page = orjson.loads(reader.version_page(version.name, after, _MOST_VERSIONS))
        return [item["version"] for item in page["items"]]

    return _reply(inference.describe_model(version, await call.read(numbers)))


@_of_model("GET", "/ready", "Load a model", reply=ModelReadiness)
async def model_ready(call: Call) -> Reply:
    """Answers once the model is in memory."""
    return _reply(ModelReadiness(name=(await _version(call)).name, ready=True))


@_route("POST", "/repository/index", "List every model", reply=RepositoryIndex)
async def repository_index(call: Call) -> Reply:
    """The newest version of each. Any body is ignored, since all are ready."""
    call.options(NoOptions)

    def index(reader: Reader) -> bytes:
        entries: list[dict[str, str]] = []
        after = ""
        while after is not None:
            page = orjson.loads(reader.model_page(after, 1000))
            after = page["next"]
            entries += (
                {"name": m["name"], "version": str(m["version"]), "state": "READY", "reason": ""}
                for m in page["items"]
            )
        return orjson.dumps(entries)

    return Reply(await call.read(index))


@_route("GET", "", "Describe the server", reply=ServerMetadata)
async def server_metadata(call: Call) -> Reply:
    """Its name, release and extensions."""
    call.options(NoOptions)
    extensions = ["binary_tensor_data"]
    return _reply(ServerMetadata(name="gda-service", version=__version__, extensions=extensions))


@_route("GET", "/health/live", "Is the server running?", access=Access.OPEN, reply=ServerHealth)
async def server_live(call: Call) -> Reply:
    """Answers as long as the process does."""
    return await server_ready(call)


@_route("GET", "/health/ready", "Can the server answer?", access=Access.OPEN, reply=ServerHealth)
async def server_ready(call: Call) -> Reply:
    """It can as soon as it listens, and cached models answer even while the store does not."""
    call.options(NoOptions)
    return _reply(ServerHealth(live=True, ready=True))


def _is_brief(
    payload: Payload, predictor: Predictor, header: inference.Header, is_binary: bool
) -> bool:
    if (
        header.options.missing != "error"
        or header.options.costs
        or header.options.novelty
        or predictor.encoding.has_indicators
    ):
        return False
    # Binary probabilities are copied, not spelt out, so they cost about a tenth as much.
    per_class = {None: 0, True: 0.1, False: 1}[header.outputs(predictor).get("predict_proba")]
    cells = predictor.cells_per_label + per_class * len(predictor.classes)
    return scores_briefly(predictor, payload, cells, is_binary=is_binary)


async def _version(call: Call) -> Version:
    call.options(NoOptions)
    name, version = call.path["name"], call.path.get("version")
    return await call.version(name if version is None else f"{name}@{version}")


def _header_length(call: Call, payload: Payload) -> int:
    if (given := call.header(_HEADER_LENGTH)) is None:
        return payload.size
    if not re.fullmatch("[0-9]{1,18}", given) or not 0 < int(given) <= payload.size:
        raise UnreadableError(
            "invalid_body",
            f"{HEADER_LENGTH} must be the length in bytes of the JSON that starts the body, "
            f"which has {payload.size:,} in all. Correct it or, for JSON alone, leave it out.",
        )
    return int(given)


def _reply(document: BaseModel) -> Reply:
    return Reply(document.model_dump_json().encode())
