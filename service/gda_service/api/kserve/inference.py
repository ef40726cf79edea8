"""Classify rows for the Open Inference Protocol, and describe a model in its terms."""

import codecs
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gda_service.api.http.json_encoding import Rendered, labels_at, tally, to_json
from gda_service.core.model import Model
from gda_service.core.types import Ints, Label
from gda_service.errors import InvalidError
from gda_service.prediction.outputs import score_tables
from gda_service.schemas.kserve import (
    Datatype,
    InferenceRequest,
    ModelMetadata,
    OutputName,
    RequestParameters,
    TensorMetadata,
)
from gda_service.schemas.scoring import ScoringOptions
from gda_service.schemas.validation import read_options, validate
from gda_service.store.versions import Version
from gda_service.tables.binary.tensors import tensor_source, with_data
from gda_service.tables.dataset import checked_tables
from gda_service.tables.json.document import parse_tensors
from gda_service.tables.layout import plan
from gda_service.tables.payload import Payload

_LABEL_TYPES: dict[type, Datatype] = {str: "BYTES", int: "INT64", bool: "BOOL"}
_OPTIONS = tuple(name for name in RequestParameters.model_fields if name != "binary_data_output")


class Header(NamedTuple):
    """A request's JSON, checked."""

    request: InferenceRequest
    data: list[object]  # of each input; kept from Pydantic, which would copy every number
    options: ScoringOptions
    outputs: dict[OutputName, bool]  # whether each is binary


def read_header(payload: Payload, length: int) -> Header:
    with payload.open() as body:
        fields = parse_tensors(body.read(length).removeprefix(codecs.BOM_UTF8), payload.limits)
    inputs = fields["inputs"] if isinstance(fields.get("inputs"), list) else []
    payload.limits.check("max_features", len(inputs), "inputs", "Send one tensor of all the rows.")
    data = [tensor.pop("data", None) for tensor in inputs if isinstance(tensor, dict)]
    request = validate(InferenceRequest, fields)
    given = {name: getattr(request.parameters, name, None) for name in _OPTIONS}
    # Clients allow only scalars as parameters, so text is read as it is in a query.
    options = read_options(
        ScoringOptions,
        {name: v for name, v in given.items() if v is not None and not isinstance(v, str)},
        {name: [v] for name, v in given.items() if isinstance(v, str)},
    )
    return Header(request, data, options, _outputs(request))


def _outputs(request: InferenceRequest) -> dict[OutputName, bool]:
    by_default = request.parameters is not None and request.parameters.binary_data_output
    outputs: dict[OutputName, bool] = {}
    for output in request.outputs or ():
        if output.parameters and output.parameters.classification:
            raise InvalidError(
                "classification_unsupported",
                'The parameter "classification" is not supported. Leave it out, and ask for the '
                'output "predict" or "predict_proba".',
            )
        binary = output.parameters.binary_data if output.parameters else None
        outputs[output.name] = by_default if binary is None else binary
    return outputs or {"predict": by_default}


def infer(payload: Payload, version: Version, length: int, header: Header | None) -> Rendered:
    """`length` is that of the body's JSON, and `header` is given if that has been read already.

    The reply's JSON is one line, so that any binary tensors start after the first line feed.
    """
    request, data, options, outputs = header or read_header(payload, length)
    model, limits = version.model, payload.limits
    binary = memoryview(payload.read() if length < payload.size else b"")[length:]
    source = tensor_source(with_data(request.inputs, data, binary, limits), model.features)
    tables = checked_tables(source, plan(source, options, model.features), options)
    wanted = ("probabilities",) * ("predict_proba" in outputs)
    predicted, named = score_tables(version, tables, options, wanted, limits)

    tensors, raw = [], []
    for name, is_binary in outputs.items():
        tensor = _output(name, model, len(predicted))
        values: Any
        if name == "predict":
            values = (_label_bytes if is_binary else labels_at)(model.classes, predicted)
        else:
            values = np.ascontiguousarray(named["probabilities"], "<f8").ravel()
        if is_binary:
            raw.append(memoryview(values))
            tensor["parameters"] = {"binary_data_size": raw[-1].nbytes}
        else:
            tensor["data"] = values
        tensors.append(tensor)
    reply = {"model_name": version.name, "model_version": str(version.number), "outputs": tensors}
    text = to_json(reply if request.id is None else reply | {"id": request.id})
    body = b"".join([text, b"\n", *raw]) if raw else text
    return Rendered(body, len(predicted), tally(predicted))


def describe_model(version: Version, numbers: Sequence[int]) -> ModelMetadata:
    model = version.model
    return ModelMetadata(
        name=version.name,
        versions=list(map(str, sorted({*numbers, version.number}))),
        platform=f"gda_{model.variant.name}",
        inputs=[TensorMetadata(name="rows", datatype="FP64", shape=[-1, len(model.features)])],
        outputs=[
            TensorMetadata(**_output(name, model, -1)) for name in ("predict", "predict_proba")
        ],
    )


def _output(name: str, model: Model, n_rows: int) -> dict[str, Any]:
    if name == "predict":
        return {"name": name, "datatype": _LABEL_TYPES[type(model.classes[0])], "shape": [n_rows]}
    return {"name": name, "datatype": "FP64", "shape": [n_rows, len(model.classes)]}


def _label_bytes(classes: Sequence[Label], positions: Ints) -> bytes:
    if not isinstance(classes[0], str):
        return np.array(classes, "?" if type(classes[0]) is bool else "<i8")[positions].tobytes()
    texts = (str(label).encode() for label in classes)
    elements = np.array([struct.pack("<I", len(text)) + text for text in texts], dtype=object)
    return b"".join(elements[positions].tolist())
