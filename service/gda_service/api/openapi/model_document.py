"""One model's OpenAPI document: the scoring routes, in its own features and classes.

Users' names go only into keys, enums and examples. Swagger UI renders descriptions as Markdown.
"""

import math
import re
from typing import Any

import numpy as np
import orjson

from gda_service.api.http.json_encoding import to_json
from gda_service.api.openapi.document import Json, OpenApi
from gda_service.budget import Budget
from gda_service.core.encoding import Column
from gda_service.core.model import Model
from gda_service.features.decoding import decoded
from gda_service.schemas.rows import FileOptions
from gda_service.schemas.scoring import ScoringOptions
from gda_service.settings import Limits
from gda_service.store.versions import Ref, Version
from gda_service.tables.dataset import Dataset

_ACTIONS = ("predict", "posterior", "explain")
_ABOUT_OTHER_ROWS = ("model", "features", "ignore", *FileOptions.model_fields)
_LABEL_TYPES = {str: "string", int: "integer", bool: "boolean"}
_REFERENCE = re.compile(rb'"#/components/schemas/([^"]+)"')
_LABEL = {"$ref": "#/components/schemas/Label"}
_ROW = {"$ref": "#/components/schemas/Row"}


def model_openapi(general: OpenApi, ref: str, version: Version) -> bytes:
    """Cut from the service's own document, so that the two cannot drift apart."""
    document, model = orjson.loads(general.text()), version.predictor.model
    operations = {a: document["paths"][f"/models/{{ref}}/{a}"]["post"] for a in _ACTIONS}
    components = document["components"]
    schemas = _reachable([operations, components["responses"]], components["schemas"])
    for schema in schemas.values():
        _specialise(schema)
    row = _typical_row(model)
    for action, operation in operations.items():
        # JSON alone keeps the page short, and every option can go in the body.
        del operation["parameters"]
        body = operation["requestBody"]["content"]["application/json"]
        operation["requestBody"]["content"] = {"application/json": body}
        body["example"] = {"rows": [dict(zip(model.encoding.names, row, strict=True))]}
        if action != "explain":
            reply = operation["responses"]["200"]["content"]["application/json"]
            reply["example"] = _reply_to(row, version, action)
        operation["tags"] = ["Score"]
    named = Ref.parse(ref)
    target = f"version {named.number}" if named.number else "the newest version"
    if named.alias:
        target = f"whichever version has the alias `{named.alias}`"
    introduction = f"Classify rows with {target}. The example is typical of the commonest class."
    if not named.number:
        introduction += " The features and classes are today's, and may change with the version."
    return to_json(
        {
            "openapi": document["openapi"],
            "info": {
                "title": ref,
                "version": str(named.number or named.alias or "newest"),
                "description": introduction,
            },
            "servers": [{"url": "../.."}],
            "paths": {f"/models/{ref}/{action}": {"post": o} for action, o in operations.items()},
            "components": components | {"schemas": schemas | _own_schemas(model)},
        }
    )


def _reachable(start: object, schemas: Json) -> Json:
    found: Json = {}
    waiting = [start]
    while waiting:
        for name in map(bytes.decode, _REFERENCE.findall(orjson.dumps(waiting.pop()))):
            if name not in found:
                found[name] = schemas[name]
                waiting.append(schemas[name])
    return found


def _specialise(schema: Json) -> None:
    fields = schema.get("properties", {})
    if "rows" in fields:
        fields["rows"] = {"type": "array", "items": _ROW, "description": "The rows to classify."}
        for name in _ABOUT_OTHER_ROWS:
            fields.pop(name, None)
    for name in fields.keys() & {"classes", "labels"}:
        fields[name]["items"] = _LABEL
        schema.pop("examples", None)
    for name in fields.keys() & {"label", "against"}:
        fields[name] = _LABEL | {"description": fields[name]["description"]}


def _own_schemas(model: Model) -> Json:
    encoding, ignored = model.encoding, set(model.ignored_columns)
    cells = {
        name: _cell(column) | ({"description": "It has no effect."} if name in ignored else {})
        for name, column in zip(encoding.names, encoding.columns, strict=True)
    }
    return {
        "Row": {
            "type": "object",
            "description": 'One row. A `null` needs `missing: "marginalize"`, unless it says not.',
            "properties": cells,
            "required": encoding.names,
        },
        "Label": {
            "type": _LABEL_TYPES[type(model.classes[0])],
            "description": "One of this model's classes.",
            "enum": model.classes,
        },
    }


def _cell(column: Column) -> Json:
    cell: Json = {"type": ["number", "boolean", "null"]}
    if column.kind == "vector":
        cell = {"type": ["array", "null"], "items": cell}
        cell |= dict.fromkeys(("minItems", "maxItems"), column.size)
    elif column.kind == "category":
        # Other levels are accepted too.
        known = [{"enum": column.levels}] * bool(column.levels)
        cell = {"anyOf": [*known, {"type": ["string", "number", "boolean", "null"]}]}
    return cell | ({"description": "A `null` is scored as learned."} if column.has_gaps else {})


def _typical_row(model: Model) -> list[object]:
    """The commonest levels, and means rounded to about a hundredth of the class's deviations."""
    k, encoding = int(model.priors.argmax()), model.encoding
    variances = model.variant.structure.variances(model.covariance, len(model.used))
    values = np.zeros((1, len(model.features)))
    for j, mean, variance in zip(
        model.used, model.means[k].tolist(), variances[k % len(variances)], strict=True
    ):
        values[0, j] = round(mean, 2 - math.floor(math.log10(variance) / 2))
    outcomes = {}
    for j, at in encoding.outcomes.slices():
        assert model.frequencies is not None
        n_levels = len(encoding.columns[j].levels)
        outcomes[j] = model.frequencies[[k], at][:, : n_levels or 1].argmax(axis=1)
    return decoded(encoding, values, outcomes)[0]


def _reply_to(row: list[object], version: Version, action: str) -> dict[str, Any]:
    predictor, limits = version.predictor, Limits.unbounded()
    # The row may happen to hold one of the model's "na_values".
    options = ScoringOptions(missing="marginalize" if predictor.encoding.na_values else "error")
    wanted = ("probabilities",) * (action == "posterior") + ("novel",) * bool(predictor.novelty())
    found = predictor.classify(Dataset([row], options, limits), options, wanted, Budget(limits))
    reply = {"model": version.name, "version": version.number, "classes": predictor.classes}
    return reply | {"labels": predictor.labels_at(found.positions)} | found.outputs
