"""Where Arrow and Parquet data start and end, so that none of a body is dropped in silence."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from gda_service.errors import InvalidError, UnreadableError
from gda_service.settings import MIB

_ARROW_FILE, _PARQUET = b"ARROW1", b"PAR1"
# The marker that ends a stream. Fewer bytes than this cannot be another.
_SHORTEST_MESSAGE = 8


def open_ipc(file: Any) -> tuple[Any, Iterator[Any]]:
    """The schema and batches of either of Arrow's two framings."""
    is_random_access = file.read(len(_ARROW_FILE)) == _ARROW_FILE
    file.seek(0)
    if is_random_access:
        reader = pa.ipc.open_file(file)
        return reader.schema, _of_file(reader, file)
    stream = pa.ipc.open_stream(file)
    return stream.schema, _of_streams(stream, file)


def check_single_parquet(file: Any, metadata: Any) -> None:
    """Joined files have only the last one's footer, whose offsets then point at the wrong data."""
    group = metadata.num_row_groups and metadata.row_group(metadata.num_row_groups - 1)
    data_end = 0
    if group and group.num_columns:
        last = group.column(group.num_columns - 1)
        data_end = (
            last.dictionary_page_offset or last.data_page_offset
        ) + last.total_compressed_size
    # Any earlier file lies within the bytes that the footer does not account for.
    _refuse_seam(file, 2 * _PARQUET, file.size() - metadata.serialized_size - data_end)


def _of_file(reader: Any, file: Any) -> Iterator[Any]:
    _refuse_seam(file, 2 * _ARROW_FILE + b"\0\0", file.size())
    yield from map(reader.get_batch, range(reader.num_record_batches))


def _of_streams(first: Any, file: Any) -> Iterator[Any]:
    yield from first
    while file.size() - file.tell() >= _SHORTEST_MESSAGE:
        stream = pa.ipc.open_stream(file)
        if not stream.schema.equals(first.schema):
            raise InvalidError(
                "mixed_rows",
                "The body has several Arrow streams, whose columns or types differ. Give them all "
                "one schema, or send each in its own request.",
            )
        yield from stream


def _refuse_seam(file: Any, seam: bytes, within: int) -> None:
    for start in range(0, min(within, file.size()), MIB):
        if seam in file.read_at(min(MIB, within - start) + len(seam), start):
            raise UnreadableError(
                "invalid_file",
                "The body is several files joined end to end. Send the first, and each of the "
                "others as an update; or write all the rows to one file.",
            )
