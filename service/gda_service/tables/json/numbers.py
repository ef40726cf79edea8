"""Turn a JSON list of numbers into an array, with no Python object for any of them.

A long list is parsed a piece at a time. Each piece stays in the cache, the parser's buffers stay
small, and the GIL is released in between.
"""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import simdjson

from gda_service.core.types import Floats
from gda_service.settings import MIB

PIECE_BYTES = 1 << 17
# A parser keeps its largest buffers, which saves page faults but must not pin much memory.
_LARGEST_FOR_A_KEPT_PARSER = MIB
_COUNTED_AT_ONCE = 1 << 18
# simdjson has no NaN, so null is replaced by this sentinel. A body that also has the sentinel
# itself is left to the general parser.
_GAP, _GAP_TEXT = -9.1e307, b" -9.1e307 "

_kept = threading.local()


class NotPlainError(Exception):
    """The general parser must decide, and word any error."""


def numbers_between(text: bytes, start: int, end: int) -> Floats:
    """The numbers, or equally long lists of them, between a list's brackets. A null is NaN."""
    nested = text.find(b"[", start, end) >= 0
    if end - start <= PIECE_BYTES:
        return numbers_of(b"[%b]" % text[start:end], nested)
    parts = [
        numbers_of(b"".join((b"[", memoryview(text)[first:last], b"]")), nested)
        for first, last in _pieces(text, start, end, b"]" if nested else b",")
    ]
    try:
        return np.concatenate(parts)
    except ValueError:
        raise NotPlainError from None


def numbers_of(piece: bytes, nested: bool) -> Floats:
    """The same for the whole text of one short list."""
    try:
        try:
            return _without_gaps(piece, nested)
        except TypeError:
            values = _without_gaps(piece.replace(b"null", _GAP_TEXT), nested)
    except TypeError, ValueError, IndexError, RuntimeError:
        raise NotPlainError from None
    gaps = values == _GAP
    if np.count_nonzero(gaps) != piece.count(b"null"):
        raise NotPlainError
    return np.where(gaps, np.nan, values)


def parsed(text: bytes) -> Any:
    """simdjson's view of a document. It must be dropped before this thread parses another."""
    if len(text) > _LARGEST_FOR_A_KEPT_PARSER:
        return simdjson.Parser().parse(text)
    try:
        return _kept.parser.parse(text)
    except AttributeError, RuntimeError:  # There is none yet, or a traceback still uses it.
        _kept.parser = simdjson.Parser()
        return _kept.parser.parse(text)


def count_values(text: bytes) -> int:
    """A bound on those in a document: each follows a comma or opens a container."""
    return sum(count_bytes(text, mark) for mark in b",[{")


def count_bytes(text: bytes, byte: int) -> int:
    """`bytes.count`, several times faster on large inputs."""
    if len(text) < 4096:
        return text.count(byte)
    codes = np.frombuffer(text, np.uint8)
    total = 0
    for at in range(0, len(text), _COUNTED_AT_ONCE):
        total += int(np.count_nonzero(codes[at : at + _COUNTED_AT_ONCE] == byte))
    return total


def _pieces(text: bytes, start: int, end: int, closer: bytes) -> Iterator[tuple[int, int]]:
    """Runs of whole items, cut at the commas between them."""
    while (closed := text.find(closer, start + PIECE_BYTES, end)) >= 0:
        if (comma := text.find(b",", closed, end)) < 0:
            break
        yield start, comma
        start = comma + 1
    yield start, end


def _without_gaps(piece: bytes, nested: bool) -> Floats:
    items = parsed(piece)
    values = np.frombuffer(items.as_buffer(of_type="d"))
    if not len(values):
        raise ValueError
    if not nested:
        return values
    # `as_buffer` flattens any nesting, so make sure that the only lists were the rows.
    n_rows = len(items)
    if count_bytes(piece, ord("[")) != 1 + n_rows or (n_rows > 1 and len(set(map(len, items))) > 1):
        raise ValueError
    return values.reshape(n_rows, -1)
