"""Estimates of a request's work, good enough to choose where it runs."""

import math

from gda_service.api.execution.executor import Cost
from gda_service.api.http.json_encoding import BYTES_PER_CELL
from gda_service.core.model import Model
from gda_service.settings import Limits
from gda_service.tables.files import READ_WITHOUT_THE_LOCK, Format
from gda_service.tables.json.numbers import SECONDS_PER_BYTE, SECONDS_PER_VALUE
from gda_service.tables.payload import Payload

_SECONDS_PER_FILE_BYTE = 8e-9
_SECONDS_PER_CELL_WRITTEN = 45e-9
_SECONDS_PER_FLOP = 1 / 15e9
# Fewer rows than this are limited by reading the model from memory, not by arithmetic.
_FEWEST_CHARGED_ROWS = 8
_SAMPLE_BYTES = 4096
_BYTES_PER_BINARY_CELL = {Format.NPY: 6, Format.ARROW: 6, Format.PARQUET: 6, Format.XLSX: 3}
# In these, the number of rows cannot be told from the size.
MAY_HOLD_MORE = (Format.PARQUET, Format.ARROW, Format.CSV)
_UNEXPECTED_CELLS = 2_000_000
# A longer reply would have to wait in a file anyway, and a helper leaves it in one.
_MOST_CELLS_IN_MEMORY = 3_000_000


def for_a_thread(limits: Limits, expected_bytes: int) -> Limits:
    """Limits under which an operation gives up on a reply that is far longer than was expected."""
    most = max(_UNEXPECTED_CELLS, 2 * expected_bytes // BYTES_PER_CELL)
    if limits.max_reply_cells <= most:
        return limits
    return limits.model_copy(update={"max_reply_cells": most})


def cells_in(payload: Payload) -> float:
    """About how many values the body holds; in text, from the separators in a few samples."""
    content = payload.content
    if payload.format in _BYTES_PER_BINARY_CELL:
        return payload.size / _BYTES_PER_BINARY_CELL[payload.format]
    if not isinstance(content, bytes):
        return payload.size / BYTES_PER_CELL
    if payload.size <= _SAMPLE_BYTES:
        return payload.size / 2
    samples = (
        content[at : at + 1024]
        for at in range(0, payload.size, max(payload.size // 4, _SAMPLE_BYTES))
    )
    densest = max(len(sample) - len(sample.translate(None, b",;\t\n")) for sample in samples)
    return payload.size * max(densest, 32) / 1024


def reading(payload: Payload, *, free: float = 0.0) -> Cost:
    """Parse the body, then spend `free` seconds on arithmetic."""
    if payload.format is Format.NPY:
        return Cost(0, free + payload.size * SECONDS_PER_BYTE)
    if payload.format in READ_WITHOUT_THE_LOCK:
        # The first of a kind has its library imported, which the event loop must not wait for.
        return Cost(0, free + payload.size * _SECONDS_PER_FILE_BYTE).off_the_loop()
    # A workbook's size says little of its grid, and its reader aborts if that cannot be allocated.
    if payload.is_spooled or payload.format is Format.XLSX:
        return Cost(math.inf)
    parsing = payload.size * SECONDS_PER_BYTE + cells_in(payload) * SECONDS_PER_VALUE
    return Cost(0, free, parsing if payload.format is Format.JSON else 2 * parsing)


def writing(cells: float, flops: float = 0) -> Cost:
    return Cost(cells * _SECONDS_PER_CELL_WRITTEN, flops * _SECONDS_PER_FLOP)


def scoring(
    payload: Payload,
    model: Model,
    cells_per_row: int,
    fixed_cells: int = 0,
    *,
    absolute: bool = True,
    in_pieces: bool = False,
) -> tuple[Cost, int]:
    """The cost of scoring the body's rows, and about how many bytes the reply will have.

    If that is written `in_pieces`, only its labels are made in one call.
    """
    rows = cells_in(payload) / len(model.features) + 1
    written = rows * cells_per_row + fixed_cells
    flops = model.kernel.flops_per_row + 200 * len(model.classes)
    flops += 2 * model.covariance.size * (absolute or not model.kernel.is_safe)
    free = (rows + _FEWEST_CHARGED_ROWS) * flops * _SECONDS_PER_FLOP
    parsing = reading(payload, free=free)
    at_once = rows if in_pieces and written <= _MOST_CELLS_IN_MEMORY else written
    locked = parsing.locked + at_once * _SECONDS_PER_CELL_WRITTEN
    in_turns = parsing.in_turns + (written - at_once) * _SECONDS_PER_CELL_WRITTEN
    return Cost(locked, parsing.free, in_turns), int(written * BYTES_PER_CELL)


def training(payload: Payload) -> Cost:
    """A short body can name many features, or call for `auto`, so few are sure to be quick."""
    return reading(
        payload, free=0 if payload.size < 1024 else 0.01 if payload.size < 32_768 else 0.1
    )


def options(payload: Payload) -> Cost:
    """Only JSON must be parsed to find them."""
    return reading(payload) if payload.format is Format.JSON else Cost(0)
