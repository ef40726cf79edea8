"""One JSON row to a line, under the rules for rows in a JSON body."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import orjson

from gda_service.errors import InvalidError, UnreadableError, listing
from gda_service.settings import MIB
from gda_service.tables.files import File
from gda_service.tables.json.integers import loads
from gda_service.tables.json.numbers import NotPlainError, count_bytes
from gda_service.tables.json.records import UniformRecords, are_many
from gda_service.tables.json.rows import ListSource, RecordSource, UniformRecordSource
from gda_service.tables.names import fold
from gda_service.tables.table import Layout, Place, Source, Table, no_rows
from gda_service.tables.text import text_blocks

# Python's objects take several times the room of their text.
_BLOCK_CHARACTERS = 2 * MIB
type _Block = ListSource | RecordSource | UniformRecordSource


class NdjsonSource(Source):
    def __init__(self, file: File) -> None:
        self._file = file
        self._blocks: Iterator[_Block] | None = self._read(file)
        if (first := next(self._blocks, None)) is None:
            raise no_rows()
        self._first = first
        self.width, self.columns = first.width, first.columns

    def maybe_not_numbers(self, positions: Sequence[int]) -> Sequence[int]:
        return self._first.maybe_not_numbers(positions)

    def tables(self, layout: Layout) -> Iterator[Table]:
        begun, self._blocks = self._blocks, None
        for block in chain([self._first], begun) if begun else self._read(self._file):
            if (block.columns is None) != (self.columns is None) or (
                block.columns is None and block.width != self.width
            ):
                raise InvalidError(
                    "mixed_rows",
                    f"{block.place(0).text} differs in form. Send all rows alike.",
                )
            if isinstance(block, RecordSource) and self.columns is not None:
                known = set(map(fold, self.columns))
                if layout.takes_all and (new := [n for n in block.columns if fold(n) not in known]):
                    raise InvalidError(
                        "missing_column",
                        f"{listing(new)} first appears at or after {block.place(0).text}. Give "
                        'every row the same keys, or list the ones to use in "features".',
                    )
                block.columns = list(self.columns)
            for table in block.tables(layout):
                table.labels = table.labels and table.labels.like(layout.classes)
                yield table

    def _read(self, file: File) -> Iterator[_Block]:
        start = 1
        for text in text_blocks(file, _BLOCK_CHARACTERS):
            encoded = text.encode()
            lines = range(start, start := start + count_bytes(encoded, ord("\n")))
            block: _Block | None = _uniform(encoded, lines)
            if block is None or self.columns not in (None, block.columns):
                block = _line_by_line(text, lines)
            if block is not None:
                yield block


def _uniform(text: bytes, lines: range) -> UniformRecordSource | None:
    if are_many(text, 0, len(text)):
        with suppress(NotPlainError):
            records = UniformRecords(text, 0, len(text), lines=True)
            if len(records.values) == len(lines):
                return UniformRecordSource(records, _places(lines))
    return None


def _line_by_line(text: str, lines: range) -> ListSource | RecordSource | None:
    filled = {n: line for n, line in zip(lines, text.split("\n"), strict=False) if line.strip()}
    if not (rows := [_parse(line, number) for number, line in filled.items()]):
        return None
    return (ListSource if isinstance(rows[0], list) else RecordSource)(rows, _places(list(filled)))


def _places(lines: Sequence[int]) -> Callable[[int], Place]:
    return lambda row: Place(("line", lines[row]), f"line {lines[row]}")


def _parse(line: str, number: int) -> Any:
    try:
        return loads(line.encode())
    except orjson.JSONDecodeError as error:
        raise UnreadableError(
            "invalid_json",
            f"Line {number} is not valid JSON at column {error.colno}: {error.msg}. Put one whole "
            "row on each line, with finite numbers, and null for a missing value.",
        ) from None
