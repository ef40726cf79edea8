"""Read records that are all written alike, as programs write them, with no object for each.

The first record is a template: the `joints` of text that lead up to each of its values, such as
`, "width":`. Where every record has the same joints, byte for byte, each can be overwritten with a
comma and spaces. That leaves one flat list of numbers, which simdjson checks and parses. Columns
of text or booleans are first lifted out into lists of their own, for orjson.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from gda_service.core.types import Floats, Ints
from gda_service.tables.json import numbers
from gda_service.tables.json.integers import loads
from gda_service.tables.json.numbers import NotPlainError, numbers_of

# Below these, parsing the records as Python objects is faster.
_FEWEST_BYTES, _FEWEST_RECORDS = 16_384, 16
_LONGEST_RECORD = 1 << 16
_LONGEST_PIECE = 1 << 20
# Lifting a column out is slower than parsing it, so records with more text columns gain nothing.
_MOST_LIFTED_COLUMNS = 8
_STRING = rb'"(?:[^"\\]|\\.)*+"'
_FIELD = re.compile(rb'([{,]\s*+%b:)\s*+(%b|[^\s,{}"\[]++)\s*+' % (_STRING, _STRING))
_BETWEEN_ITEMS = re.compile(rb"\}[ \t\r\n]*,[ \t\r\n]*(?=\{)")
_BETWEEN_LINES = re.compile(rb"\}[ \t]*\n[ \t]*(?=\{)")
_SCALARS = {str, float, int, bool, type(None)}
_Bytes = NDArray[np.uint8]


def are_many(text: bytes, start: int, end: int) -> bool:
    """Whether `text[start:end]` has enough records, by its first, to repay making a template."""
    first = text.find(b"}", start, end) - start
    return end - start >= max(_FEWEST_BYTES, _FEWEST_RECORDS * first)


class UniformRecords:
    """Those in `text[start:end]`: the items of a list or, with `lines`, one to a line."""

    def __init__(self, text: bytes, start: int, end: int, *, lines: bool = False) -> None:
        self._text, self._end = text, text.rfind(b"}", start, end)
        if text[self._end + 1 : end].strip(b" \t\r\n"):
            raise NotPlainError
        first = self._read_template(start, _BETWEEN_LINES if lines else _BETWEEN_ITEMS)
        self.columns = list(first)
        self.objects: dict[int, list[Any]] = {
            j: [] for j, value in enumerate(first.values()) if type(value) in (str, bool)
        }
        if len(self.objects) > _MOST_LIFTED_COLUMNS:
            raise NotPlainError
        self.values: Floats = np.concatenate(list(map(self._numbers, self._pieces())))

    def cells(self, position: int) -> list[Any]:
        """One column as JSON has it: integers stay integers, however long."""
        if position in self.objects:
            return self.objects[position]
        cells: list[Any] = []
        for piece in self._pieces():
            starts, stops = self._slots(self._joint_ends(piece), len(piece), position)
            cells += _lifted(piece, starts, stops)[0]
        return cells

    def _read_template(self, start: int, between: re.Pattern[bytes]) -> dict[str, Any]:
        text, at = self._text, start
        joints: list[bytes] = []
        while field := _FIELD.match(text, at, start + _LONGEST_RECORD):
            joints.append(field[1])
            at = field.end()
        try:
            first = orjson.loads(text[start : at + 1])
        except orjson.JSONDecodeError:
            raise NotPlainError from None
        gap = between.match(text, at, self._end)
        if not (gap and type(first) is dict and 0 < len(first) == len(joints)):
            raise NotPlainError
        if any(joint.count(b'":') > 1 for joint in joints):
            raise NotPlainError
        self._start = start + len(joints[0])
        self._joints = [gap[0] + joints[0], *joints[1:]]
        # Joints of one length are checked and overwritten together.
        self._by_length: dict[int, list[int]] = defaultdict(list)
        for position, joint in enumerate(self._joints):
            self._by_length[len(joint)].append(position)
        return first

    def _pieces(self) -> Iterator[_Bytes]:
        """Copies of whole records, each led by its first joint, and then two bytes to close."""
        text, lead, start = self._text, self._joints[0], self._start
        while start <= self._end:
            found = text.find(lead, start + 2 * numbers.PIECE_BYTES, self._end)
            end = self._end if found < 0 else found
            if end - start > _LONGEST_PIECE:
                raise NotPlainError
            yield np.frombuffer(bytearray().join((lead, memoryview(text)[start:end], b"] ")), "u1")
            start = end + len(lead)

    def _joint_ends(self, piece: _Bytes) -> Ints:
        """(records, columns): where each value starts."""
        ends = np.flatnonzero((piece[:-1] == ord('"')) & (piece[1:] == ord(":"))) + 2
        if len(ends) % len(self._joints):
            raise NotPlainError
        return ends.reshape(-1, len(self._joints))

    def _slots(self, ends: Ints, size: int, position: int) -> tuple[Ints, Ints]:
        """Where one column's values start and stop."""
        if position + 1 < len(self._joints):
            return ends[:, position], ends[:, position + 1] - len(self._joints[position + 1])
        return ends[:, position], np.append(ends[1:, 0] - len(self._joints[0]), size - 2)

    def _numbers(self, piece: _Bytes) -> Floats:
        """(records, columns), with 0 in the columns that are objects."""
        ends = self._joint_ends(piece)
        found = []
        for length, positions in self._by_length.items():
            runs = np.ndarray(len(piece) - length + 1, f"V{length}", piece, strides=(1,))
            starts = (ends[:, positions] - length).ravel()
            expected = b"".join(self._joints[position] for position in positions) * len(ends)
            if starts.min() < 0 or runs[starts].tobytes() != expected:
                raise NotPlainError
            found.append((runs, starts))
        for runs, starts in found:
            runs[starts] = np.void(b",".ljust(runs.itemsize))
        slots = [self._slots(ends, len(piece), position) for position in self.objects]
        if 2 * sum((stops - starts).sum() for starts, stops in slots) > len(piece):
            raise NotPlainError
        for cells, (starts, stops) in zip(self.objects.values(), slots, strict=True):
            lifted, places = _lifted(piece, starts, stops)
            cells += lifted
            piece[places] = ord(" ")
            piece[starts] = ord("0")
        piece[0] = ord("[")
        flat = piece.tobytes()
        # No place between two commas may be empty, so with as many numbers, each holds one.
        if flat.find(b"[", 1) >= 0 or (values := numbers_of(flat, False)).size != ends.size:
            raise NotPlainError
        return values.reshape(ends.shape)


def _lifted(piece: _Bytes, starts: Ints, stops: Ints) -> tuple[list[Any], Ints]:
    """The value in each of those places, and the positions of all their bytes."""
    lengths = stops - starts
    ends = lengths.cumsum()
    counted = np.arange(ends[-1])
    places = counted + np.repeat(stops - ends, lengths)
    # No string can run on from one place to the next, since none may hold a raw line feed.
    text = np.full(len(places) + 2 * len(ends), ord(","), np.uint8)
    shifts = 2 * np.arange(len(ends))
    text[counted + np.repeat(shifts, lengths)] = piece[places]
    text[ends + shifts] = ord("\n")
    try:
        cells: list[Any] = loads(b"[%b]" % text[:-1].tobytes())
    except orjson.JSONDecodeError:
        raise NotPlainError from None
    if len(cells) != len(ends) or not set(map(type, cells)) <= _SCALARS:
        raise NotPlainError
    return cells, places
