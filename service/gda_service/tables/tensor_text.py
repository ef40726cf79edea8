"""Parse the JSON of an inference request. Long lists of plain numbers go straight to arrays."""

from typing import Any

import numpy as np
import orjson
import simdjson

from gda_service.settings import Limits
from gda_service.tables.json_text import as_python, count_bytes, is_array, kept_parser, parse_object

# Below this, making Python's own numbers takes less time than avoiding them.
_SHORTEST_FOR_ARRAYS = 4096
# Looking a key up takes time in proportion to their number.
_MOST_KEYS = 64


def parse_tensors(text: bytes, limits: Limits) -> dict[str, Any]:
    """The request's fields. An input's `data` may be a NumPy array, nested as it was sent."""
    most = limits.max_request_cells
    # Whatever may be over the limit, or has an escaped bracket, is left to the general parser.
    if (
        len(text) >= _SHORTEST_FOR_ARRAYS
        and (len(text) <= most or sum(count_bytes(text, mark) for mark in b",[{") <= most)
        and not (b"\\" in text and b"\\u005" in text)
        and (fields := _with_arrays(text)) is not None
    ):
        return fields
    return parse_object(text, limits)


def _with_arrays(text: bytes) -> dict[str, Any] | None:
    try:
        document: Any = kept_parser(len(text)).parse(text)
        fields = _besides(document, "inputs")
        fields["inputs"] = [_besides(tensor, "data") for tensor in document["inputs"]]
        n_lists = orjson.dumps(fields).count(b"[")
        for tensor, parsed in zip(fields["inputs"], document["inputs"], strict=True):
            data = parsed["data"]
            values = np.frombuffer(data.as_buffer(of_type="d"))
            nested = is_array(data[0])
            if nested and set(map(len, data)) != {len(data[0])}:
                return None
            tensor["data"] = values.reshape((len(data), len(data[0])) if nested else len(data))
            n_lists += 1 + nested * len(data)
    except (TypeError, ValueError, LookupError, AttributeError, RuntimeError):
        return None
    # `as_buffer` flattens any nesting, so make sure that there was no other.
    return fields if count_bytes(text, ord("[")) == n_lists else None


def _besides(parsed: Any, key: str) -> dict[str, Any]:
    if type(parsed) is not simdjson.Object or len(parsed) > _MOST_KEYS:
        raise TypeError
    if len(set(parsed)) < len(parsed):
        raise KeyError
    return {name: as_python(parsed[name]) for name in parsed if name != key}
