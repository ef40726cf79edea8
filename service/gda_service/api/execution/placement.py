"""Choose where a job runs, once, from its body and, for scoring, the size of the model."""

from enum import Enum, auto

from gda_service.budget import OPERATIONS_PER_CELL_READ
from gda_service.prediction.predictor import Predictor
from gda_service.settings import MIB
from gda_service.tables.files import WORKBOOKS, Format
from gda_service.tables.payload import Payload

LARGEST_JSON_ON_THE_LOOP = 128 << 10
# In floating-point operations, of which a core does about 15 billion a second.
_MOST_ON_THE_LOOP = 6e7
_PER_TEXT_CELL = 900  # to parse or to write
_PER_FEATURE = 3000  # to match its name
# Fewer rows than this are limited by reading the model from memory, not by arithmetic.
_FEWEST_CHARGED_ROWS = 8
# Parsing a document that is not plain rows holds the GIL throughout: for about 0.15 s at these.
_LARGEST_DOCUMENT_IN_A_THREAD = 16 * MIB
_MOST_VALUES_IN_A_THREAD = 1_000_000
_DOCUMENTS = (Format.JSON, Format.NDJSON, Format.MODEL)
_SAMPLE_BYTES = 1024
_BYTES_PER_BINARY_CELL = 4


class Place(Enum):
    LOOP = auto()  # at once, on the event loop
    THREAD = auto()
    PROCESS = auto()  # a helper process, for a job that would hold the GIL for long


def place_for(payload: Payload, *, is_brief: bool = False) -> Place:
    """For a job that reads the body. `is_brief` promises that it takes a few milliseconds."""
    if is_brief:
        return Place.LOOP
    # A workbook's size says little of its grid, and its reader aborts if that cannot be allocated.
    if payload.format in WORKBOOKS:
        return Place.PROCESS
    is_long = payload.format in _DOCUMENTS and (
        payload.size > _LARGEST_DOCUMENT_IN_A_THREAD
        or (payload.format is not Format.MODEL and _cells_in(payload) > _MOST_VALUES_IN_A_THREAD)
    )
    return Place.PROCESS if is_long else Place.THREAD


def is_small(payload: Payload) -> bool:
    """Whether it can be parsed on the event loop. Other formats may first import a library."""
    return payload.size <= LARGEST_JSON_ON_THE_LOOP and payload.format in (Format.JSON, Format.NPY)


def scores_briefly(
    predictor: Predictor,
    payload: Payload,
    reply_cells_per_row: float,
    *,
    absolute: bool = False,
    is_binary: bool = False,
) -> bool:
    """Whether complete rows, with no new levels, can be scored on the event loop."""
    if (is_watching := bool(predictor.novelty())) and not predictor.has_quick_typicality:
        return False
    is_binary |= payload.format is Format.NPY
    n_cells = payload.size / _BYTES_PER_BINARY_CELL if is_binary else _cells_in(payload)
    n_features = len(predictor.features)
    n_rows = n_cells / len(predictor.encoding.cell_names) + 1
    reading = n_cells * (OPERATIONS_PER_CELL_READ if is_binary else _PER_TEXT_CELL)
    scoring = (n_rows + _FEWEST_CHARGED_ROWS) * predictor.operations_per_row(
        absolute, with_typicality=is_watching
    )
    writing = n_rows * reply_cells_per_row * _PER_TEXT_CELL
    return n_features * _PER_FEATURE + reading + scoring + writing < _MOST_ON_THE_LOOP


def _cells_in(payload: Payload) -> float:
    """About how many values a text holds, from the separators in a few samples."""
    content, size = payload.content, payload.size
    if size <= 4 * _SAMPLE_BYTES or not isinstance(content, bytes):
        return size / 2
    samples = (content[at : at + _SAMPLE_BYTES] for at in range(0, size, size // 4 + 1))
    densest = max(sample.count(b",") for sample in samples)
    return size * max(densest, 32) / _SAMPLE_BYTES
