"""Read records that are all written alike, as programs write them, with no object for each.

The first record is a template: the `joints` of text that lead up to each of its values, such as
`, "width":`. Where every record has the same joints, byte for byte, the values are what lies
between them. Those that are numbers are copied into one flat list, which simdjson checks and
parses. Of text and booleans, only the distinct values are parsed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from gda_service.core.types import Floats, Ints
from gda_service.tables.json import numbers
from gda_service.tables.json.integers import loads
from gda_service.tables.json.numbers import NotPlainError, numbers_of
from gda_service.tables.table import Cells

# Below these, parsing the records as Python objects is faster.
_FEWEST_BYTES, _FEWEST_RECORDS = 50_000, 16
_LONGEST_RECORD = 1 << 16
_LONGEST_PIECE = 1 << 20
_LONGEST_VALUE = 1000
# Values are padded to one width, which must not make them more than this many times their piece.
_MOST_PADDING = 4
_SPACES = np.uint64(int.from_bytes(b" " * 8))
_STRING = rb'"(?:[^"\\]|\\.)*+"'
_FIELD = re.compile(rb'([{,]\s*+%b:)\s*+(%b|[^\s,{}"\[]++)\s*+' % (_STRING, _STRING))
_BETWEEN_ITEMS = re.compile(rb"\}[ \t\r\n]*,[ \t\r\n]*(?=\{)")
_BETWEEN_LINES = re.compile(rb"\}[ \t]*\n[ \t]*(?=\{)")
_SCALARS = {str, float, int, bool, type(None)}
_SLACK = b" " * (_LONGEST_VALUE + 8)
_ODD_FACTOR = np.uint64(0x9E3779B97F4A7C15)
type _Bytes = NDArray[np.uint8]
type _Words = NDArray[np.uint64]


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
        is_object = np.array([type(value) in (str, bool) for value in first.values()])
        self._numeric, self._others = np.flatnonzero(~is_object), np.flatnonzero(is_object)
        # For each of the others: its distinct values as they are written, with their codes.
        self._written: list[dict[bytes, int]] = [{} for _ in self._others]
        values, codes = zip(*map(self._read, self._pieces()), strict=True)
        self.values: Floats = np.concatenate(values)  # with 0 in the other columns
        self.objects = {
            position: Cells(_parsed(list(written)), column)
            for position, written, column in zip(
                self._others.tolist(), self._written, np.hstack(codes), strict=True
            )
        }

    def cells(self, position: int) -> Cells:
        """One column as JSON has it: integers stay integers, however long."""
        if position in self.objects:
            return self.objects[position]
        written: list[bytes] = []
        for piece in self._pieces():
            starts, lengths = self._slots(piece)
            written += _texts(_padded(piece, starts[:, position], lengths[:, position]))
        return Cells(_parsed(written))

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
        self._joint_lengths = np.array(list(map(len, self._joints)))
        # Joints of one length are checked together.
        by_length: dict[int, list[int]] = defaultdict(list)
        for position, joint in enumerate(self._joints):
            by_length[len(joint)].append(position)
        self._alike = [
            (length, np.array(positions), b"".join(self._joints[j] for j in positions))
            for length, positions in by_length.items()
        ]
        return first

    def _pieces(self) -> Iterator[_Bytes]:
        """Copies of whole records, each led by its first joint, and then `_SLACK`."""
        text, lead, start = self._text, self._joints[0], self._start
        while start <= self._end:
            found = text.find(lead, start + 2 * numbers.PIECE_BYTES, self._end)
            end = self._end if found < 0 else found
            if end - start > _LONGEST_PIECE:
                raise NotPlainError
            yield np.frombuffer(b"".join((lead, memoryview(text)[start:end], _SLACK)), "u1")
            start = end + len(lead)

    def _slots(self, piece: _Bytes) -> tuple[Ints, Ints]:
        """(records, columns) each: where the values start, and their lengths."""
        colons = np.flatnonzero(piece[1:] == ord(":"))
        starts = colons[piece[colons] == ord('"')] + 2
        if len(starts) % len(self._joints):
            raise NotPlainError
        starts = starts.reshape(-1, len(self._joints))
        joint_starts = starts - self._joint_lengths
        stops = np.append(joint_starts.ravel()[1:], len(piece) - len(_SLACK))
        return starts, stops.reshape(starts.shape) - starts

    def _read(self, piece: _Bytes) -> tuple[Floats, Ints]:
        """Numbers (records, columns), and codes (other columns, records)."""
        starts, lengths = self._slots(piece)
        if not (
            starts[0, 0] == len(self._joints[0])
            and 0 < lengths.min() <= lengths.max() <= _LONGEST_VALUE
        ):
            raise NotPlainError
        for length, positions, joints in self._alike:
            found = _runs(piece, length)[starts.take(positions, axis=1).ravel() - length]
            if found.tobytes() != joints * len(starts):
                raise NotPlainError
        if not len(self._others):
            return _numbers(piece, starts, lengths), np.empty((0, len(starts)), np.intp)
        values = np.zeros(starts.shape)
        if len(at := self._numeric):
            values[:, at] = _numbers(piece, starts.take(at, 1), lengths.take(at, 1))
        return values, self._codes(_padded(piece, starts.T[self._others], lengths.T[self._others]))

    def _codes(self, words: _Words) -> Ints:
        """Equal values are found by a hash, which is then checked."""
        n_columns = len(self._others)
        factors = np.cumprod(np.full(words.shape[1], _ODD_FACTOR))
        columns = np.arange(n_columns, dtype=np.uint64).repeat(len(words) // n_columns)
        keys = ((words ^ (words >> 32)) @ factors >> 16) | (columns << 48)
        order = keys.argsort()
        is_first = np.append(True, np.diff(keys[order]) != 0)
        group = np.empty(len(keys), np.intp)
        # Groups are numbered by first appearance, since that decides how a level is spelt.
        firsts = np.minimum.reduceat(order, np.flatnonzero(is_first))
        group[order] = firsts.argsort().argsort()[is_first.cumsum() - 1]
        firsts.sort()
        if not np.array_equal(words, words[firsts].take(group, axis=0)):
            raise NotPlainError
        distinct = zip(columns[firsts].tolist(), _texts(words[firsts]), strict=True)
        seen = self._written
        codes = [
            seen[column].setdefault(text.rstrip(b" "), len(seen[column]))
            for column, text in distinct
        ]
        return np.array(codes)[group].reshape(n_columns, -1)


def _runs(piece: _Bytes, length: int) -> NDArray[np.void]:
    """The run of that many bytes which starts at each position."""
    return np.ndarray(len(piece) - length + 1, f"V{length}", piece, strides=(1,))


def _padded(piece: _Bytes, starts: Ints, lengths: Ints) -> _Words:
    """A row for each value, which is followed by at least one space."""
    width = (int(lengths.max()) // 8 + 1) * 8
    if width * starts.size > _MOST_PADDING * len(piece):
        raise NotPlainError
    words = _runs(piece, width)[starts.ravel()].view(np.uint64).reshape(starts.size, -1)
    words ^= _SPACES
    words &= _masks(width).take(lengths.ravel(), axis=0)
    words ^= _SPACES
    return words


@lru_cache(maxsize=16)
def _masks(width: int) -> _Words:
    """Row n keeps the first n bytes."""
    return (np.tri(width, k=-1, dtype=np.uint8) * np.uint8(255)).view(np.uint64)


def _texts(words: _Words) -> list[bytes]:
    texts: list[bytes] = words.view(f"S{8 * words.shape[1]}").ravel().tolist()
    return texts


def _numbers(piece: _Bytes, starts: Ints, lengths: Ints) -> Floats:
    padded = _padded(piece, starts, lengths).view(np.uint8)
    padded[:, -1], padded[-1, -1] = ord(","), ord("]")
    flat = b"".join((b"[", padded.data))
    # No place between two commas may be empty, so with as many numbers, each holds one.
    if flat.find(b"[", 1) >= 0 or (values := numbers_of(flat, False)).size != starts.size:
        raise NotPlainError
    return values.reshape(starts.shape)


def _parsed(written: list[bytes]) -> list[Any]:
    try:
        # No string can run on from one value to the next, since none may hold a raw line feed.
        cells: list[Any] = loads(b"[%b]" % b"\n,".join(written))
    except orjson.JSONDecodeError:
        raise NotPlainError from None
    if len(cells) != len(written) or not set(map(type, cells)) <= _SCALARS:
        raise NotPlainError
    return cells
