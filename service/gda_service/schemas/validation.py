"""From a JSON body and a query string to one validated schema, with errors that people can use."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

import orjson
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from gda_service.errors import MAX_CAUSES, Cause, InvalidError, listing, suggestion

type Query = Mapping[str, list[str]]
type Loc = tuple[str | int, ...]
_LONGEST_LOC_PART = 60
_MAP = TypeAdapter(dict[str, Any])
_LONG_NUMBER = re.compile("(?<=than or equal to )-?[0-9]{21,}$")
_TYPED_LABEL = re.compile("true|false|0|-?[1-9][0-9]{0,17}")


def read_options[S: BaseModel](schema: type[S], body: Mapping[str, Any], query: Query) -> S:
    """Options may be in the body, the query or both. A null one is an absent one."""
    if not body and not query:
        return _defaults(schema)  # type: ignore[return-value]
    _refuse_unknown(schema, query, "query parameter")
    _refuse_unknown(schema, body, "field")
    values = {name: value for name, value in body.items() if value is not None}
    for name, texts in query.items():
        value = _from_query(schema, name, texts)
        if value is not None and values.setdefault(name, value) != value:
            raise invalid([Cause((name,), "differs between the query and the body. Give it once")])
    return validate(schema, values)


def validate[S: BaseModel](schema: type[S], values: object) -> S:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise invalid(_causes(error, values, ())) from None


def invalid(causes: list[Cause]) -> InvalidError:
    sentences = (f"{path(loc)}: {message.rstrip('.')}" for loc, message in causes[:3])
    detail = " ".join(text if text.endswith("?") else f"{text}." for text in sentences)
    return InvalidError("invalid_option", detail, causes)


def path(loc: Loc) -> str:
    """Such as `sources[0].counts`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in loc)
    return "".join(parts).removeprefix(".") or "The body"


@cache
def _defaults(schema: type[BaseModel]) -> BaseModel:
    return validate(schema, {})


def _refuse_unknown(schema: type[BaseModel], given: Mapping[str, object], kind: str) -> None:
    known = schema.__pydantic_fields__
    if unknown := [name for name in given if name not in known]:
        valid = f" The valid ones are {listing(known, 30)}" if known else " This route takes none"
        raise invalid(
            [
                Cause((_short(name),), f"unknown {kind}.{suggestion(name, known) or valid}")
                for name in unknown[:MAX_CAUSES]
            ]
        )


def _from_query(schema: type[BaseModel], name: str, texts: list[str]) -> object:
    adapter, kinds = _query_field(schema, name)
    is_list = list in kinds and (str not in kinds or len(texts) > 1)
    if not is_list and len(set(texts)) > 1:
        raise invalid([Cause((name,), "is in the query twice, with different values")])
    value: object = texts if is_list else texts[0]
    if {str, int, bool} <= kinds and _TYPED_LABEL.fullmatch(texts[0]):
        value = orjson.loads(texts[0])  # A label has the type that it would have in a CSV file.
    if dict in kinds and (texts[0].lstrip().startswith("{") or kinds <= {dict, NoneType}):
        try:
            value = _MAP.validate_json(texts[0])
        except ValidationError:
            hint = 'should be a map in JSON text, such as {"oak": 0.5}'
            raise invalid([Cause((name,), hint)]) from None
    try:
        return adapter.validate_python(value, strict=False)
    except ValidationError as error:
        raise invalid(_causes(error, value, (name,))) from None


@cache
def _query_field(schema: type[BaseModel], name: str) -> tuple[TypeAdapter[Any], set[object]]:
    field = schema.__pydantic_fields__[name]
    return TypeAdapter(field.rebuild_annotation()), set(_kinds(field.annotation))


def _kinds(annotation: object) -> Iterator[object]:
    """The plain types, such as `list` or `str`, that a union admits."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (list, dict) or not arguments:
        yield origin or annotation
    else:
        for member in arguments[:1] if origin is Annotated else arguments:
            yield from _kinds(member)


def _causes(error: ValidationError, values: object, prefix: Loc) -> list[Cause]:
    """Pydantic reports each member of a union; keep the ones that got furthest, as one message."""
    messages: dict[Loc, list[str]] = {}
    for detail in error.errors(include_url=False, include_input=False)[: 10 * MAX_CAUSES]:
        messages.setdefault(prefix + _place(detail, values), []).append(_message(detail))
    return [
        Cause(loc, " or ".join(dict.fromkeys(texts)).replace(" or should be", " or"))
        for loc, texts in messages.items()
        if not any(len(other) > len(loc) > 0 and other[: len(loc)] == loc for other in messages)
    ]


def _place(detail: ErrorDetails, values: Any) -> Loc:
    """The error's path through the input, without the names that Pydantic gives union members."""
    place: list[str | int] = []
    for part in detail["loc"]:
        in_list = isinstance(values, list) and isinstance(part, int)
        if in_list or (isinstance(values, dict) and part in values):
            place.append(_short(part))
            values = values[part]
    return (*place, detail["loc"][-1]) if detail["type"] == "missing" else tuple(place)


def _message(detail: ErrorDetails) -> str:
    match detail["type"]:
        case "missing":
            return "is required"
        case "extra_forbidden":
            return "unknown field"
        case "dict_type" | "model_type" | "model_attributes_type":
            return "should be an object"
        case "string_pattern_mismatch":  # Only the names of models and aliases have patterns.
            return 'should be a name of up to 64 letters, digits, "_", "." and "-"'
    # Pydantic writes a bound such as 1e300 with all its digits.
    return _LONG_NUMBER.sub(lambda m: f"{float(m[0]):g}", detail["msg"].removeprefix("Input "))


def _short(part: str | int) -> str | int:
    return part[:_LONGEST_LOC_PART] if isinstance(part, str) else part
