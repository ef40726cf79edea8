"""The Open Inference Protocol's documents."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, RootModel

from gda_service.schemas.base import FAIL_FAST, ColumnName, Label, Schema, example

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "BF16",
    "FP16",
    "FP32",
    "FP64",
    "BYTES",
]
OutputName = Literal["predict", "predict_proba", "novel"]


def _whole(value: object) -> object:
    """Some languages' JSON writers spell 2 as 2.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


_Size = Annotated[int, Field(ge=0, lt=2**40), BeforeValidator(_whole)]


class _Open(Schema):
    """Clients add keys of their own, which the protocol has servers ignore."""

    model_config = ConfigDict(extra="ignore")


class TensorParameters(_Open):
    """How a tensor travels."""

    binary_data_size: _Size | None = None
    """Its length in bytes, if it follows the JSON header instead of being in `data`."""


class InputTensor(_Open):
    """All the rows, or one column of them."""

    name: ColumnName
    """Anything, for a single tensor. Several are columns, matched to the features by name."""
    shape: Annotated[list[_Size], Field(min_length=1, max_length=2), FAIL_FAST]
    """[rows, features]; for a column, [rows] or [rows, 1]; for a vector, [rows, size]."""
    datatype: Datatype
    """`BYTES` for a category, or for all the rows of a model that has categories."""
    parameters: TensorParameters | None = None
    """For a binary tensor."""
    data: list[object] | None = None
    """The values row by row, flat or nested. `null` means not measured."""


class OutputParameters(_Open):
    """How to send one output."""

    binary_data: bool | None = None
    """Whether as a binary tensor. The default is the request's `binary_data_output`."""
    classification: object = None
    """Not supported, and refused: ask for `predict_proba`."""


class RequestedOutput(_Open):
    """An output that is wanted."""

    name: OutputName
    """`predict` for labels, `predict_proba` for probabilities, or under `novelty`, `novel`."""
    parameters: OutputParameters | None = None
    """How to send it."""


class RequestParameters(_Open):
    """The form of the reply, and the scoring options. Maps may be written as JSON text."""

    binary_data_output: bool = False
    """Whether outputs are binary tensors, unless they say otherwise."""
    missing: object = None
    """`error` or `marginalize`, as for `/predict`."""
    priors: object = None
    """As for `/predict`."""
    costs: object = None
    """As for `/predict`."""
    threshold: object = None
    """As for `/predict`."""
    novelty: object = None
    """As for `/predict`."""


class InferenceRequest(_Open):
    """Rows to classify."""

    id: Annotated[str, Field(max_length=1024)] | None = None
    """Echoed in the reply."""
    inputs: Annotated[list[InputTensor], Field(min_length=1), FAIL_FAST]
    """One tensor of all the rows, or one for each column."""
    outputs: Annotated[list[RequestedOutput], FAIL_FAST] | None = None
    """The default is all that there are."""
    parameters: RequestParameters | None = None
    """Any that are not known are ignored."""


class TensorMetadata(Schema):
    """A tensor's name and form."""

    name: str
    """Its name."""
    datatype: Datatype
    """The type of its values."""
    shape: list[int]
    """-1 stands for any number of rows."""


class OutputTensor(TensorMetadata):
    """Labels or `novel`, [rows]; or probabilities, [rows, classes]."""

    parameters: TensorParameters | None = None
    """For a binary tensor."""
    data: list[Label | float] | None = None
    """The values row by row, flat. Absent from a binary tensor."""


class InferenceReply(Schema):
    """The outputs that were asked for."""

    model_config = example(
        {
            "model_name": "leaves",
            "model_version": "1",
            "outputs": [{"name": "predict", "datatype": "BYTES", "shape": [1], "data": ["oak"]}],
        }
    )

    model_name: str
    """The model's name."""
    model_version: str
    """The number of the version that answered."""
    id: str | None = None
    """The request's, if it had one."""
    outputs: list[OutputTensor]
    """In the order in which they were asked for."""
    parameters: dict[str, str] | None = None
    """`notes` names any levels that the model never saw."""


class ModelMetadata(Schema):
    """What a model takes and gives."""

    name: str
    """The model's name."""
    versions: list[str]
    """Up to 100 version numbers, this one among them."""
    platform: str
    """`gda_` and the variant."""
    inputs: list[TensorMetadata]
    """One tensor with a column for each feature; or with categories or vectors, one for each."""
    outputs: list[TensorMetadata]
    """`predict` and `predict_proba`, and `novel` if the version stores `novelty`."""


class ModelReadiness(Schema):
    """The model is loaded."""

    name: str
    """The model's name."""
    ready: bool
    """Always true: a model that does not exist is a 404."""


class ServerMetadata(Schema):
    """The server, and the extensions of the protocol that it has."""

    name: str
    """`gda-service`."""
    version: str
    """Its release."""
    extensions: list[str]
    """`binary_tensor_data`."""


class ServerHealth(Schema):
    """Both keys, since clients differ in which they read."""

    live: bool
    """The process is running."""
    ready: bool
    """It can answer."""


class IndexEntry(Schema):
    """A model's newest version."""

    name: str
    """The model's name."""
    version: str
    """The version's number."""
    state: Literal["READY"]
    """Models are loaded on demand, so all are ready."""
    reason: str
    """Empty."""


class RepositoryIndex(RootModel[list[IndexEntry]]):
    """Every model, by name."""


class InferenceError(Schema):
    """An error, in the only form that the protocol's clients read."""

    error: str
    """What is wrong, where, and what to do."""
