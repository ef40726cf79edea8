"""Parse a JSON body. A plain matrix of numbers goes straight to an array."""

import codecs
import re
import threading
from collections import Counter
from typing import Any

import numpy as np
import orjson
import simdjson

from gda_service.errors import InvalidError, UnreadableError, listing
from gda_service.settings import MIB, Limits

# A parser keeps its largest buffers, which saves page faults but must not pin much memory.
_LARGEST_FOR_A_KEPT_PARSER = 12 * MIB
_COUNTED_AT_ONCE = 1 << 18
_SNIFFED_BYTES = 4096
_RECORDS = re.compile(rb'"rows"\s*:\s*\[\s*\{')
_kept = threading.local()


def parse_object(text: bytes, limits: Limits) -> dict[str, Any]:
    """The body's fields. `rows` is a NumPy array if it holds numbers alone, evenly nested."""
    text = text.removeprefix(codecs.BOM_UTF8)
    if len(text) > 2 * limits.max_request_cells:  # No value takes under two bytes.
        # Each value follows a comma or opens a container, so this bounds them before any exists.
        cells = sum(count_bytes(text, mark) for mark in b",[{")
        limits.check("max_request_cells", cells, "values in the body", "Send fewer rows at once.")
    # Many records would be parsed twice, the first time only to find that they are records.
    records = len(text) > _SNIFFED_BYTES and _RECORDS.search(text, 0, _SNIFFED_BYTES)
    fields = None if records else _parse_matrix_body(text)
    return parse_plainly(text) if fields is None else fields


def parse_plainly(text: bytes) -> dict[str, Any]:
    """The body's fields, as Python objects."""
    try:
        document = orjson.loads(text)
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


def count_bytes(text: bytes, byte: int) -> int:
    """`bytes.count`, several times faster on large inputs."""
    if len(text) < 4096:
        return text.count(byte)
    codes = np.frombuffer(text, np.uint8)
    starts = range(0, len(text), _COUNTED_AT_ONCE)
    return sum(int(np.count_nonzero(codes[at : at + _COUNTED_AT_ONCE] == byte)) for at in starts)


def _parse_matrix_body(text: bytes) -> dict[str, Any] | None:
    """None whenever the general parser should decide, which it then also words the errors for."""
    try:
        document: Any = kept_parser(len(text)).parse(text)
    except (ValueError, RuntimeError):
        return None
    if type(document) is not simdjson.Object:
        return None
    names = list(document)
    if len(set(names)) < len(names):
        # An error's traceback would keep the document, and with it the parser, in use.
        del document
        repeated = listing(name for name, count in Counter(names).items() if count > 1)
        raise InvalidError("duplicate_field", f"The body has {repeated} twice. Give it once.")
    # Looking a field up takes time in proportion to their number, and no schema has so many.
    rows: Any = document["rows"] if "rows" in names and len(names) < 64 else None
    if not is_array(rows) or len(rows) == 0:
        return None
    first = rows[0]
    nested = is_array(first)
    try:
        values = np.frombuffer(rows.as_buffer(of_type="d"))
        if nested and len(rows) > 1 and set(map(len, rows)) != {len(first)}:
            return None
        values = values.reshape((len(rows), len(first)) if nested else len(rows))
        fields = {name: as_python(document[name]) for name in names if name != "rows"}
        elsewhere = orjson.dumps(fields).count(b"[") if fields else 0
    except (TypeError, ValueError, KeyError):
        return None
    # `as_buffer` flattens any nesting, so make sure that the only lists were the rows. An escaped
    # bracket in a string would be counted on one side only.
    if elsewhere and b"\\" in text and b"\\u005" in text:
        return None
    if count_bytes(text, ord("[")) != 1 + nested * len(values) + elsewhere:
        return None
    fields["rows"] = values
    return fields


def kept_parser(size: int) -> simdjson.Parser:
    if size > _LARGEST_FOR_A_KEPT_PARSER:
        return simdjson.Parser()
    if not hasattr(_kept, "parser"):
        _kept.parser = simdjson.Parser()
    parser: simdjson.Parser = _kept.parser
    return parser


def is_array(value: object) -> bool:
    return type(value) is simdjson.Array


def as_python(value: object) -> object:
    if isinstance(value, simdjson.Array):
        return value.as_list()
    return value.as_dict() if isinstance(value, simdjson.Object) else value
