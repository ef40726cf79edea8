"""Estimates of a request's work, good enough to choose where it runs."""

import math

from gda_service.api.workers import Cost
from gda_service.core.model import Model
from gda_service.tables.payload import Payload

_SECONDS_PER_BYTE = 2e-9
_SECONDS_PER_CELL_READ = 60e-9
_SECONDS_PER_CELL_WRITTEN = 45e-9
_SECONDS_PER_FLOP = 1 / 15e9
# Fewer rows than this are limited by reading the model from memory, not by arithmetic.
_FEWEST_CHARGED_ROWS = 8
_SAMPLE_BYTES = 4096
BYTES_PER_CELL = 20


def cells_in(payload: Payload) -> float:
    """About how many values the body holds, from the separators in a few samples of it."""
    content = payload.content
    if not isinstance(content, bytes) or payload.size <= _SAMPLE_BYTES:
        return payload.size / 2
    step = max(payload.size // 4, _SAMPLE_BYTES)
    densest = max(content.count(b",", at, at + 1024) for at in range(0, payload.size, step))
    return payload.size * max(densest, 32) / 1024


def reading(payload: Payload, *, free: float = 0.0) -> Cost:
    """Parse the body, then spend `free` seconds on arithmetic."""
    if not isinstance(payload.content, bytes):
        return Cost(math.inf)
    return Cost(payload.size * _SECONDS_PER_BYTE + cells_in(payload) * _SECONDS_PER_CELL_READ, free)


def writing(cells: float, flops: float = 0) -> Cost:
    return Cost(cells * _SECONDS_PER_CELL_WRITTEN, flops * _SECONDS_PER_FLOP)


def scoring(
    payload: Payload, model: Model, cells_per_row: int, fixed_cells: int = 0
) -> tuple[Cost, int]:
    """The cost of scoring the body's rows, and about how many bytes the reply will have."""
    cells = cells_in(payload)
    rows = cells / len(model.features) + 1
    written = rows * cells_per_row + fixed_cells
    if not isinstance(payload.content, bytes):
        return Cost(math.inf), 0
    locked = (
        payload.size * _SECONDS_PER_BYTE
        + cells * _SECONDS_PER_CELL_READ
        + written * _SECONDS_PER_CELL_WRITTEN
    )
    # Some options need whole distances, which for a shared covariance cost more than the kernel.
    flops = model.kernel.flops_per_row + 2 * model.covariance.size + 200 * len(model.classes)
    free = (rows + _FEWEST_CHARGED_ROWS) * flops * _SECONDS_PER_FLOP
    return Cost(locked, free), int(written * BYTES_PER_CELL)


def training(payload: Payload) -> Cost:
    """A short body can name many features, so only the very shortest is sure to be quick."""
    return reading(payload, free=0 if payload.size < 1024 else 0.01)
