"""One JSON row to a line, under the rules for rows in a JSON body."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import orjson

from gda_service.errors import InvalidError, UnreadableError, listing
from gda_service.settings import MIB
from gda_service.tables.grid import no_rows
from gda_service.tables.json_rows import ListSource, RecordSource
from gda_service.tables.names import fold
from gda_service.tables.payload import Payload
from gda_service.tables.table import Layout, Place, Source, Table
from gda_service.tables.text import text_blocks

# Python's objects take several times the room of their text.
_BLOCK_CHARACTERS = 2 * MIB


class NdjsonSource(Source):
    def __init__(self, payload: Payload) -> None:
        self._blocks = self._read(payload)
        if (first := next(self._blocks, None)) is None:
            raise no_rows()
        self._first = first
        self.width, self.columns = first.width, first.columns

    def tables(self, layout: Layout) -> Iterator[Table]:
        for block in chain([self._first], self._blocks):
            if type(block) is not type(self._first) or (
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

    @staticmethod
    def _read(payload: Payload) -> Iterator[ListSource | RecordSource]:
        start = 1
        for block in text_blocks(payload, _BLOCK_CHARACTERS):
            lines = block.split("\n")[:-1]
            numbers = [number for number, line in enumerate(lines, start) if line.strip()]
            rows = [_parse(lines[number - start], number) for number in numbers]
            start += len(lines)
            if rows:

                def place(row: int, numbers: list[int] = numbers) -> Place:
                    return Place(("line", numbers[row]), f"line {numbers[row]}")

                yield (
                    ListSource(rows, place)
                    if isinstance(rows[0], list)
                    else RecordSource(rows, place)
                )


def _parse(line: str, number: int) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise UnreadableError(
            "invalid_json",
            f"Line {number} is not valid JSON at column {error.colno}: {error.msg}. Put one whole "
            "row on each line, with finite numbers, and null for a missing value.",
        ) from None
