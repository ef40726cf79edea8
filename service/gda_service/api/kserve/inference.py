"""Classify rows for the Open Inference Protocol, and describe a model in its terms."""

import codecs
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from gda_service.api.http.json_encoding import json_pieces
from gda_service.api.http.replies import Reply
from gda_service.api.metrics import Predicted
from gda_service.budget import Budget
from gda_service.core.encoding import Encoding
from gda_service.core.types import Ints, Label
from gda_service.errors import InvalidError
from gda_service.prediction.predictor import Predictor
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
from gda_service.tables.dataset import Dataset
from gda_service.tables.json.document import parse_tensors
from gda_service.tables.payload import Payload

BINARY = "application/octet-stream"
HEADER_LENGTH = "Inference-Header-Content-Length"
_LABEL_TYPES: dict[type, Datatype] = {str: "BYTES", int: "INT64", bool: "BOOL"}
_OPTIONS = tuple(name for name in RequestParameters.model_fields if name != "binary_data_output")


class Header(NamedTuple):
    """A request's JSON, checked."""

    request: InferenceRequest
    data: list[object]  # of each input; kept from Pydantic, which would copy every number
    options: ScoringOptions

    def outputs(self, predictor: Predictor) -> dict[OutputName, bool]:
        """Those that are wanted, and whether each is binary."""
        return _outputs(self.request, _output_names(predictor, self.options))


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
    return Header(request, data, options)


def _output_names(predictor: Predictor, options: ScoringOptions | None = None) -> list[OutputName]:
    return [name for name in get_args(OutputName) if name != "novel" or predictor.novelty(options)]


def _outputs(request: InferenceRequest, available: list[OutputName]) -> dict[OutputName, bool]:
    by_default = request.parameters is not None and request.parameters.binary_data_output
    outputs: dict[OutputName, bool] = {}
    for output in request.outputs or ():
        if output.parameters and output.parameters.classification:
            raise InvalidError(
                "classification_unsupported",
                'The parameter "classification" is not supported. Leave it out, and ask for the '
                'output "predict" or "predict_proba".',
            )
        if output.name not in available:
            raise InvalidError(
                "no_novelty", 'The output "novel" needs the parameter "novelty", such as 0.01.'
            )
        binary = output.parameters.binary_data if output.parameters else None
        outputs[output.name] = by_default if binary is None else binary
    return outputs or dict.fromkeys(available, by_default)


def infer(
    payload: Payload, version: Version, length: int, header: Header | None, budget: Budget
) -> Reply:
    """`length` is that of the body's JSON, and `header` is given if that has been read already."""
    request, data, options = header = header or read_header(payload, length)
    predictor, limits = version.predictor, payload.limits
    outputs = header.outputs(predictor)
    binary = memoryview(payload.read() if length < payload.size else b"")[length:]
    source = tensor_source(with_data(request.inputs, data, binary, limits), predictor.encoding)
    wanted = ("probabilities",) * ("predict_proba" in outputs)
    wanted += ("novel",) * bool(predictor.novelty(options))
    predicted, named = predictor.classify(Dataset(source, options, limits), options, wanted, budget)
    tensors, raw = [], []
    for name, is_binary in outputs.items():
        tensor = _output(name, predictor, len(predicted))
        values: Any
        if name == "predict":
            values = (
                _label_bytes(predictor.classes, predicted)
                if is_binary
                else predictor.labels_at(predicted)
            )
        elif name == "novel":
            values = named["novel"]
        else:
            values = np.ascontiguousarray(named["probabilities"], "<f8").ravel()
        if is_binary:
            raw.append(bytes(memoryview(values)))
            tensor["parameters"] = {"binary_data_size": len(raw[-1])}
        else:
            tensor["data"] = values
        tensors.append(tensor)
    fields: dict[str, object] = {"model_name": version.name, "model_version": str(version.number)}
    fields["outputs"] = tensors
    if notes := named.get("notes"):
        # The protocol allows only scalars there.
        fields["parameters"] = {"notes": " ".join(note.message for note in notes)}
    text = json_pieces(fields if request.id is None else fields | {"id": request.id})
    reply = Reply(text, n_rows=len(predicted))
    if raw:
        headers = [(HEADER_LENGTH.lower().encode(), b"%d" % reply.size)]
        reply = Reply([*text, *raw], 200, BINARY.encode(), headers, n_rows=len(predicted))
    reply.predicted = Predicted.of(predicted, named.get("novel"))
    return reply


def describe_model(version: Version, numbers: Sequence[int]) -> ModelMetadata:
    predictor = version.predictor
    return ModelMetadata(
        name=version.name,
        versions=list(map(str, sorted({*numbers, version.number}))),
        platform=f"gda_{predictor.description.variant}",
        inputs=_inputs(predictor.encoding),
        outputs=[
            TensorMetadata(**_output(name, predictor, -1)) for name in _output_names(predictor)
        ],
    )


def _inputs(encoding: Encoding) -> list[TensorMetadata]:
    if all(column.kind == "number" for column in encoding.columns):
        return [TensorMetadata(name="rows", datatype="FP64", shape=[-1, len(encoding.names)])]
    return [
        TensorMetadata(name=name, datatype="FP64" if c.size else "BYTES", shape=[-1, c.size or 1])
        for name, c in zip(encoding.names, encoding.columns, strict=True)
    ]


def _output(name: str, predictor: Predictor, n_rows: int) -> dict[str, Any]:
    if name == "predict_proba":
        return {"name": name, "datatype": "FP64", "shape": [n_rows, len(predictor.classes)]}
    datatype = _LABEL_TYPES[bool if name == "novel" else type(predictor.classes[0])]
    return {"name": name, "datatype": datatype, "shape": [n_rows]}


def _label_bytes(classes: Sequence[Label], positions: Ints) -> bytes:
    if not isinstance(classes[0], str):
        return bytes(np.array(classes, "?" if type(classes[0]) is bool else "<i8")[positions].data)
    texts = (str(label).encode() for label in classes)
    elements = np.array([struct.pack("<I", len(text)) + text for text in texts], dtype=object)
    return b"".join(elements[positions].tolist())
