"""Integers beyond 64 bits, such as identifiers. orjson reads them as doubles, and writes none."""

import json
from typing import Any

import orjson

# Digits and the minus sign become 0; what may precede a fraction's digits or a string's stays.
_SHAPES = bytes(
    ord("0") if byte in b"-0123456789" else byte if byte in b'."' else ord(" ")
    for byte in range(256)
)
_LONG_INTEGER = b" " + b"0" * 20


def loads(text: bytes) -> Any:
    """`orjson.loads`, with every integer exact."""
    document = orjson.loads(text)
    if _LONG_INTEGER not in text.translate(_SHAPES):
        return document
    try:
        return json.loads(text)
    except RecursionError:
        raise orjson.JSONDecodeError("it is nested too deeply", "", 0) from None


def writable(value: object) -> object:
    """The value, in a form that `orjson.dumps` takes."""
    if type(value) is int and not -(2**63) <= value < 2**64:
        return orjson.Fragment(str(value))
    return value
