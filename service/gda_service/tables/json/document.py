"""Parse a JSON body. Rows of plain numbers are cut out of it, and go straight to arrays."""

import re
import secrets
from collections import Counter
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import simdjson

from gda_service.budget import FEWER_ROWS
from gda_service.errors import InvalidError, UnreadableError, listing
from gda_service.settings import Limits
from gda_service.tables.json.integers import loads
from gda_service.tables.json.numbers import (
    NotPlainError,
    count_values,
    numbers_between,
    parsed,
)
from gda_service.tables.json.records import UniformRecords, are_many

# A random placeholder: finding it under the top-level key proves that we cut the right array.
_PLACEHOLDER = secrets.token_hex(12)
_ROWS = re.compile(rb'"rows"\s*:\s*\[\s*')
# The commonest body has nothing else to parse.
_ONLY_A_MATRIX = re.compile(rb'\{"rows": ?\[(?=\[)')
_NAMED_LIST = re.compile(rb'"(\w+)"\s*:\s*\[')
_DATA = re.compile(rb'"data"\s*:\s*\[')
# Cutting a tensor out has a fixed cost, which only a long one repays.
_FEWEST_BYTES_PER_TENSOR = 1024


def parse_object(text: bytes, limits: Limits) -> dict[str, Any]:
    """The body's fields. `rows` may be an array, with NaN for null, or `UniformRecords`."""
    return _parse(text, limits, _with_rows)


def parse_tensors(text: bytes, limits: Limits) -> dict[str, Any]:
    """An inference request's fields. An input's `data` may be an array, nested as it was sent."""
    return _parse(text, limits, _with_tensors)


def parse_reply(text: bytes, arrays: Container[str]) -> dict[str, Any]:
    """A reply's fields, with those named in `arrays` as arrays."""
    spans: dict[str, tuple[int, int]] = {}
    end = 0
    while opening := _NAMED_LIST.search(text, end):
        start = end = opening.end()
        if (name := opening[1].decode()) in arrays:
            end = max(_end_of_numbers(text, start), start)
            spans[name] = start, end
    with suppress(NotPlainError):
        return _cut_out(text, spans, numbers_between)
    fields: dict[str, Any] = loads(text)
    return fields | {name: np.array(fields[name], np.float64) for name in spans if name in fields}


def _parse(
    text: bytes, limits: Limits, quickly: Callable[[bytes], dict[str, Any]]
) -> dict[str, Any]:
    if len(text) > 2 * limits.max_request_cells:  # No value takes under two bytes.
        cells = count_values(text)
        limits.check("max_request_cells", cells, "values in the body", FEWER_ROWS)
    try:
        return quickly(text)
    except NotPlainError:
        pass
    if repeated := _repeated_fields(text):
        raise InvalidError(
            "duplicate_field", f"The body has {listing(repeated)} twice. Give it once."
        )
    return parse_plainly(text)


def parse_plainly(text: bytes) -> dict[str, Any]:
    """The fields as Python objects, in which each number keeps its own type."""
    try:
        document = loads(text)
    except orjson.JSONDecodeError as error:
        if not text.strip():
            raise UnreadableError("empty_body", "The body is empty. Send a JSON object.") from None
        raise UnreadableError(
            "invalid_json",
            f"The body is not valid JSON at line {error.lineno}, column {error.colno}: "
            f"{error.msg}. Send UTF-8 JSON with finite numbers, and null for a missing value; or, "
            "if it is a file of another kind, say so in Content-Type.",
        ) from None
    if not isinstance(document, dict):
        raise InvalidError(
            "not_an_object", 'The body must be a JSON object, such as {"rows": [[7, 12]]}.'
        )
    return document


def _repeated_fields(text: bytes) -> list[str]:
    """orjson would keep the last of each, in silence."""
    try:
        document = parsed(text)
    except ValueError, RuntimeError:
        return []
    names = list(document) if type(document) is simdjson.Object else []
    if len(set(names)) == len(names):
        return []
    return [name for name, count in Counter(names).items() if count > 1]


def _with_rows(text: bytes) -> dict[str, Any]:
    if (alone := _ONLY_A_MATRIX.match(text)) and text.endswith(b"]]}") and text.rfind(b'"') == 6:
        return {"rows": numbers_between(text, alone.end(), len(text) - 2)}
    if (opening := _ROWS.search(text)) is None:
        raise NotPlainError
    start = opening.end()
    are_records = text.startswith(b"{", start)
    end = text.find(b"]", start) if are_records else _end_of_numbers(text, start)
    if end <= start or (are_records and not are_many(text, start, end)):
        raise NotPlainError
    return _cut_out(
        text, {"rows": (start, end)}, UniformRecords if are_records else numbers_between
    )


def _cut_out(
    text: bytes, spans: Mapping[str, tuple[int, int]], read: Callable[[bytes, int, int], object]
) -> dict[str, Any]:
    """The fields, given where the items of some lists are, by name, and how to read those."""
    fields = _without(text, {_PLACEHOLDER + name: span for name, span in spans.items()})
    for name, span in spans.items():
        if fields.get(name) != [_PLACEHOLDER + name]:
            raise NotPlainError
        fields[name] = read(text, *span)
    return fields


def _with_tensors(text: bytes) -> dict[str, Any]:
    spans: dict[str, tuple[int, int]] = {}
    end = 0
    while opening := _DATA.search(text, end):
        end = _end_of_numbers(text, opening.end())
        if end - opening.end() < _FEWEST_BYTES_PER_TENSOR:
            raise NotPlainError
        spans[f"{_PLACEHOLDER}{len(spans)}"] = opening.end(), end
    if not spans:
        raise NotPlainError
    fields = _without(text, spans)
    tensors = fields.get("inputs")
    if not (isinstance(tensors, list) and len(tensors) == len(spans)):
        raise NotPlainError
    for tensor, (name, span) in zip(tensors, spans.items(), strict=True):
        if not (isinstance(tensor, dict) and tensor.get("data") == [name]):
            raise NotPlainError
        tensor["data"] = numbers_between(text, *span)
    return fields


def _end_of_numbers(text: bytes, start: int) -> int:
    """Where a list of numbers would close: at the last bracket before the next field, if any."""
    quote = text.find(b'"', start)
    limit = len(text) if quote < 0 else quote
    brace = text.find(b"}", start, limit)
    return text.rfind(b"]", start, limit if brace < 0 else brace)


def _without(text: bytes, spans: Mapping[str, tuple[int, int]]) -> dict[str, Any]:
    """The fields, once each span has given way to a string: its name."""
    parts: list[bytes] = []
    kept = 0
    for name, (start, end) in spans.items():
        parts += text[kept:start], f'"{name}"'.encode()
        kept = end
    try:
        document = parsed(b"".join((*parts, text[kept:])))
        fields: dict[str, Any] = document.as_dict()
    except ValueError, RuntimeError, AttributeError:
        raise NotPlainError from None
    if len(fields) != len(document):
        raise NotPlainError
    return fields
