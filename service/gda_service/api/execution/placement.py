"""Choose where a job runs, once, from its body and its arithmetic.

A wrong estimate can only put a job in the wrong queue. Its `Budget` bounds and stops it anywhere.
"""

from enum import Enum, auto

from gda_service.budget import OPERATIONS_PER_CELL_READ
from gda_service.prediction.predictor import Predictor
from gda_service.settings import MIB
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload

# In floating-point operations, of which a core does about 15 billion a second.
_MOST_ON_THE_LOOP = 6e7
_MOST_IN_THE_SHORT_QUEUE = 4e9
_PER_TEXT_CELL = 900  # to parse or to write
# Fewer rows than this are limited by reading the model from memory, not by arithmetic.
_FEWEST_CHARGED_ROWS = 8
_LARGEST_TEXT_ON_THE_LOOP = 128 << 10
# Parsing a document that is not plain rows holds the GIL throughout: for about 0.15 s at these.
_LARGEST_DOCUMENT_IN_A_THREAD = 16 * MIB
_MOST_VALUES_IN_A_THREAD = 1_000_000
_DOCUMENTS = (Format.JSON, Format.NDJSON, Format.MODEL)
# Their size says little of how many cells they hold.
COMPRESSED = (Format.PARQUET, Format.ARROW)
_SAMPLE_BYTES = 1024


class Place(Enum):
    LOOP = auto()  # at once, on the event loop
    SHORT = auto()  # in a thread, behind other short jobs only
    LONG = auto()  # in a thread
    PROCESS = auto()  # in a helper process, as it would hold the GIL for long


def place_for(operations: float = 0, reply_cells: float = 0) -> Place:
    """For a job that reads no body."""
    total = operations + reply_cells * _PER_TEXT_CELL
    return Place.SHORT if total < _MOST_IN_THE_SHORT_QUEUE else Place.LONG


def place_to_read(payload: Payload, *, may_use_loop: bool = False) -> Place:
    """For a job whose work is mostly that of reading the body."""
    return _place(payload, _cells_in(payload), 0, may_use_loop)


def place_to_score(
    payload: Payload,
    predictor: Predictor,
    reply_cells_per_row: float,
    *,
    absolute: bool = False,
    fixed_operations: float = 0,
    may_use_loop: bool = False,
) -> Place:
    """For a job that scores the body's rows."""
    n_cells = _cells_in(payload)
    n_rows = n_cells / len(predictor.features) + 1
    scoring = (n_rows + _FEWEST_CHARGED_ROWS) * predictor.operations_per_row(absolute)
    writing = n_rows * (1 + reply_cells_per_row) * _PER_TEXT_CELL
    return _place(payload, n_cells, scoring + writing + fixed_operations, may_use_loop)


def is_small(payload: Payload) -> bool:
    """Whether it can be parsed on the event loop. Other formats may first import a library."""
    return payload.size <= _LARGEST_TEXT_ON_THE_LOOP and payload.format in (Format.JSON, Format.NPY)


def _place(payload: Payload, n_cells: float, operations: float, may_use_loop: bool) -> Place:
    # A workbook's size says little of its grid, and its reader aborts if that cannot be allocated.
    if payload.format is Format.XLSX or (
        payload.format in _DOCUMENTS
        and (payload.size > _LARGEST_DOCUMENT_IN_A_THREAD or n_cells > _MOST_VALUES_IN_A_THREAD)
    ):
        return Place.PROCESS
    is_array = payload.format is Format.NPY
    operations += n_cells * (OPERATIONS_PER_CELL_READ if is_array else _PER_TEXT_CELL)
    if may_use_loop and operations < _MOST_ON_THE_LOOP and (is_array or is_small(payload)):
        return Place.LOOP
    return place_for(operations)


def _cells_in(payload: Payload) -> float:
    """About how many values the body holds; in text, from the separators in a few samples."""
    content, size = payload.content, payload.size
    if payload.n_cells is not None:
        return payload.n_cells
    if payload.format in COMPRESSED:
        return float("inf")
    if payload.format in (Format.NPY, Format.MODEL):
        return size / 8
    if size <= 4 * _SAMPLE_BYTES or not isinstance(content, bytes):
        return size / 2
    samples = (content[at : at + _SAMPLE_BYTES] for at in range(0, size, size // 4 + 1))
    densest = max(len(sample) - len(sample.translate(None, b",;\t\n")) for sample in samples)
    return size * max(densest, 32) / _SAMPLE_BYTES
