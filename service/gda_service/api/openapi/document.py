"""The OpenAPI document, from the routes' declarations and their Pydantic schemas."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import UnionSchema, WithDefaultSchema

from gda_service import __version__
from gda_service.api.endpoint import Endpoint, Section
from gda_service.api.http.bodies import FORM
from gda_service.api.http.guards import Access
from gda_service.api.kserve.inference import BINARY, HEADER_LENGTH
from gda_service.api.openapi.errors import error_responses
from gda_service.api.publishing import IDEMPOTENCY_KEY_PATTERN
from gda_service.schemas.base import ALIAS_PATTERN, NAME_PATTERN, REF_PATTERN
from gda_service.schemas.kserve import InferenceError, InferenceRequest
from gda_service.schemas.rows import LabelledRows, Rows
from gda_service.schemas.service import Problem
from gda_service.tables.files import ROW_FORMATS, Format

type Json = dict[str, Any]

_INTRODUCTION = """\
Fit, store and serve Gaussian Discriminant Analysis classifiers.

Try the examples from the top down: the first fits a model to seven leaves, and the rest use it.
To send a file instead of JSON, choose `multipart/form-data` beside the request body, and name its
label column in `target`. Options may go in the JSON body or in the query. Errors are RFC 9457
problem documents, whose `detail` says what is wrong, where, and what to do.
"""
_PATH_PARAMETERS = {
    "name": (NAME_PATTERN, "leaves", "The model's name."),
    "ref": (
        REF_PATTERN,
        "leaves",
        "`name` (its newest version), `name@3` or `name@alias`. A write takes the name alone.",
    ),
    "alias": (ALIAS_PATTERN, "production", "A name for a version, which can be moved."),
    "version": (f"([0-9]{{1,18}}|{ALIAS_PATTERN})", "1", "A version's number, or an alias."),
}
_FIRST = ("target", "label", "variant")  # among the options, as they are the likeliest to be needed
_READ_HEADERS = {"If-None-Match": 'Answer 304 if the version is still at this ETag, such as `"3"`.'}
_WRITE_HEADERS = {
    "If-Match": 'Write only if the target is at this ETag, such as `"3"`.',
    "If-None-Match": "`*` writes only if the target does not exist.",
    "Idempotency-Key": "For 24 hours, a retry with the same key gets the first reply.",
}
_FILE = {"type": "string", "format": "binary"}
_FILE_BODIES: Json = {
    FORM: {"schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}},
    **{member.value: {"schema": _FILE} for member in ROW_FORMATS if member is not Format.JSON},
}
_TARGET = {"type": "string", "description": "The column that holds the labels.", "example": ""}
_LABELLED_FORM = {
    "schema": {
        "type": "object",
        "properties": {"file": _FILE, "target": _TARGET},
        "required": ["file"],
    }
}
_SUCCESSES = {
    200: "Done.",
    201: "Stored under a new name.",
    204: "Done.",
    304: "The caller has this version already.",
}


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        """A title that repeats each field's name is noise."""
        return False

    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        """No default is published; descriptions give them.

        Generated clients send every default, or make its field required. But an option that is
        absent may be chosen by `auto`, or inherited in a merge.
        """
        return self.generate_inner(schema["schema"])

    def union_schema(self, schema: UnionSchema) -> JsonSchemaValue:
        """openapi-python-client takes a `const` for its union's only member, but not an `enum`."""
        union = super().union_schema(schema)
        for member in union.get("anyOf", ()):
            if "const" in member:
                member["enum"] = [member.pop("const")]
        return union


class OpenApi:
    """Built on first use, which keeps start-up short."""

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = [endpoint for endpoint in endpoints if endpoint.section]
        self._text: bytes | None = None

    def text(self) -> bytes:
        if self._text is None:
            layout = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
            self._text = orjson.dumps(self._document(), option=layout)
        return self._text

    def _document(self) -> Json:
        sections = list(Section)
        paths: dict[str, Json] = {}
        for endpoint in sorted(
            self._endpoints, key=lambda e: sections.index(Section(e.section or ""))
        ):
            paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint)
        used: set[type[BaseModel]] = {
            Problem,
            InferenceError,
            *(s for e in self._endpoints for s in (e.body, e.reply) if s),
        }
        _, schemas = models_json_schema(
            [(schema, "validation") for schema in sorted(used, key=lambda s: s.__name__)],
            ref_template="#/components/schemas/{model}",
            schema_generator=_Plain,
        )
        return {
            "openapi": "3.1.0",
            "info": {"title": "gda-service", "version": __version__, "description": _INTRODUCTION},
            "tags": [{"name": section.value} for section in sections],
            "paths": paths,
            "components": {
                "schemas": schemas["$defs"],
                "responses": dict(error_responses(_reference)),
                "securitySchemes": {
                    "key": {
                        "type": "http",
                        "scheme": "bearer",
                        "description": "`GDA_API_KEY`, or `GDA_READ_API_KEY` for all that stores "
                        "nothing. Needed only if the server has one set.",
                    }
                },
            },
        }


def _operation(endpoint: Endpoint) -> Json:
    by_option = endpoint.path in ("/predict", "/posterior")
    operation: Json = {
        "tags": [endpoint.section],
        "summary": endpoint.summary,
        "description": inspect.getdoc(endpoint.handler),
        "operationId": endpoint.handler.__name__
        + "_by_option" * by_option
        + "_version" * ("{version}" in endpoint.path),
        "parameters": list(_parameters(endpoint)),
    }
    if endpoint.body:
        content = {
            "application/json": {"schema": _reference(endpoint.body), "example": endpoint.example}
        }
        files = _FILE_BODIES if issubclass(endpoint.body, Rows) else {}
        if issubclass(endpoint.body, LabelledRows):
            files = files | {FORM: _LABELLED_FORM}
        if endpoint.body is InferenceRequest:
            files = {BINARY: {"schema": _FILE}}
        operation["requestBody"] = {"required": True, "content": content | files}
    if endpoint.file_body:
        operation["requestBody"] = {"required": True, "content": {BINARY: {"schema": _FILE}}}
    operation["responses"] = dict(_responses(endpoint))
    if endpoint.access is not Access.OPEN:
        operation["security"] = [{"key": []}, {}]
    return operation


def _parameters(endpoint: Endpoint) -> Iterator[Json]:
    for name, (pattern, example, description) in _PATH_PARAMETERS.items():
        if f"{{{name}}}" in endpoint.path:
            yield {
                "name": name,
                "in": "path",
                "required": True,
                "description": description,
                "schema": {"type": "string", "pattern": f"^{pattern}$"},
                "example": endpoint.examples.get(name, example),
            }
    options = endpoint.options.model_json_schema(schema_generator=_Plain)
    for name, schema in sorted(
        options["properties"].items(), key=lambda item: item[0] not in _FIRST
    ):
        # Swagger UI sends any example, which would then clash with the body.
        parameter = {"name": name, "in": "query", "description": schema["description"]}
        if name in endpoint.examples:
            parameter["example"] = endpoint.examples[name]
        required = endpoint.body is None and name in options.get("required", ())
        yield parameter | {"required": required, "schema": _as_query(schema)}
    if endpoint.body is InferenceRequest:
        description = "With binary tensors: the length in bytes of the JSON that they follow."
        schema = {"type": "integer", "minimum": 1}
        yield {"name": HEADER_LENGTH, "in": "header", "description": description, "schema": schema}
    headers = _READ_HEADERS if 304 in endpoint.statuses else {}
    if endpoint.access is Access.WRITE:
        headers = _WRITE_HEADERS
    for name, description in headers.items():
        schema = {"type": "string", "pattern": f"^{IDEMPOTENCY_KEY_PATTERN}$"}
        yield {"name": name, "in": "header", "description": description, "schema": schema}


def _as_query(schema: Json) -> Json:
    """A query holds text: anything richer than one plain type, or a list of one, is a string."""
    members = [m for m in schema.get("anyOf", [schema]) if m.get("type") != "null"]
    if len(members) > 1 and all("enum" in member for member in members):
        words = [word for member in members for word in member["enum"]]
        return {"type": "string", "enum": words}
    if len(members) > 1 or members[0].get("type") in ("object", None):
        return {"type": "string"}
    plain = {key: value for key, value in members[0].items() if key != "description"}
    return plain | {"items": _as_query(plain["items"])} if "items" in plain else plain


def _responses(endpoint: Endpoint) -> Iterator[tuple[str, Json]]:
    content: Json = {media_type: {} for media_type in endpoint.other_replies}
    if endpoint.other_replies == (BINARY,) and not endpoint.reply:
        content = {BINARY: {"schema": _FILE}}
    if endpoint.reply:
        as_json = {"application/json": {"schema": _reference(endpoint.reply)}}
        # The first is what a caller gets without asking, and what generated clients expect.
        if "image/png" in content:
            content = {media_type: {"schema": _FILE} for media_type in content} | as_json
        else:
            content = as_json | content
    for status in endpoint.statuses:
        shown = {"content": content} if content and status != 304 else {}
        yield str(status), {"description": _SUCCESSES[status]} | shown
    failures = {400, 403, 422}
    if endpoint.access is not Access.OPEN:
        failures |= {401, 503}
    if "{" in endpoint.path or endpoint.hot:
        failures |= {404, 409, 413}
    if endpoint.body or endpoint.file_body:
        failures |= {408, 413, 415}
    if endpoint.access is Access.WRITE or 304 in endpoint.statuses:
        failures.add(412)
    kind = "InferenceError" if endpoint.section is Section.PROTOCOL else "Problem"
    for status in sorted(failures):
        yield str(status), {"$ref": f"#/components/responses/{kind}{status}"}
    # The connection refuses this before any route is known.
    yield "431", {"$ref": "#/components/responses/Problem431"}


def _reference(schema: type[BaseModel]) -> Json:
    return {"$ref": f"#/components/schemas/{schema.__name__}"}
