"""Parquet and Arrow files. Where each starts and ends is checked, so that no row is dropped."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gda_service.errors import InvalidError, UnreadableError
from gda_service.settings import MIB
from gda_service.tables.binary.arrow import ArrowSource, is_list_type, is_text_type, rows_at_once
from gda_service.tables.files import File, Format
from gda_service.tables.table import Layout, Table

_ARROW_FILE, _PARQUET = b"ARROW1", b"PAR1"
# The marker that ends a stream. Fewer bytes than this cannot be another.
_SHORTEST_MESSAGE = 8
_READ_AT_ONCE = 1 << 16
_MOST_COUNTED_MESSAGES = 50_000


class ArrowFileSource(ArrowSource):
    def __init__(self, file: File) -> None:
        self._file = file
        with self._opened() as stream:
            if file.format is Format.PARQUET:
                parquet = pq.ParquetFile(stream)
                schema, self._metadata = parquet.schema_arrow, parquet.metadata
                _check_single_parquet(stream, parquet.metadata)
                self.n_rows = parquet.metadata.num_rows
            else:
                schema = _open_ipc(stream)[0]
                if (lengths := self._batch_lengths()) is not None:
                    self.n_rows = sum(lengths)
                    self.working_bytes = 8 * max(lengths, default=0) * len(schema)
            super().__init__(schema)
        if file.format is Format.PARQUET and any(map(is_list_type, schema.types)):
            self._batch_rows = rows_at_once(_values_per_row(self._metadata))
        self._texts = [field.name for field in schema if is_text_type(field.type)]

    def tables(self, layout: Layout) -> Iterator[Table]:
        with self._opened() as stream:
            yield from self._tables_of(self._checked_batches(stream, layout), layout)

    def _checked_batches(self, stream: Any, layout: Layout) -> Iterator[Any]:
        n_read = 0
        self._check_size(self.n_rows or 0, layout)
        is_parquet = self._file.format is Format.PARQUET
        for batch in self._parquet_batches(stream) if is_parquet else _open_ipc(stream)[1]:
            n_read += batch.num_rows
            self._check_size(n_read, layout)
            batch.validate(full=True)
            yield batch

    def _check_size(self, n_rows: int, layout: Layout) -> None:
        """A compressed file can hold far more than its size suggests."""
        size = 8 * n_rows * (len(layout.positions) + len(layout.texts))
        self._file.limits.check("max_file_bytes", size, "bytes of numbers", "Split the file.")

    def _batch_lengths(self) -> list[int] | None:
        content = self._file.content
        # Mapped, so that skipping a message's body does not read it.
        mapped = (
            pa.BufferReader(content) if isinstance(content, bytes) else pa.memory_map(str(content))
        )
        with mapped:
            return _batch_lengths(mapped)

    def _parquet_batches(self, stream: Any) -> Any:
        reader = pq.ParquetFile(
            stream,
            metadata=self._metadata,
            # Without these two, a whole row group is loaded from disk, however large.
            buffer_size=_READ_AT_ONCE if self._file.is_on_disk else 0,
            pre_buffer=False,
            # Text stays a dictionary: spelt out, a few bytes could be gigabytes.
            read_dictionary=self._texts,
        )
        # Handing each column to a thread costs more than reading a short one.
        return reader.iter_batches(self._batch_rows, use_threads=False)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        content = self._file.content
        try:
            is_bytes = isinstance(content, bytes)
            with pa.BufferReader(content) if is_bytes else pa.OSFile(str(content)) as stream:
                yield stream
        except MemoryError, FileNotFoundError:
            raise
        except pa.ArrowException, OSError, UnicodeError:
            raise self._file.unreadable("Check that it is whole, and of that format") from None


def _values_per_row(metadata: Any) -> float:
    """In the Parquet row group that has the most, with each item of a list counted."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return max(
        (
            sum(group.column(j).num_values for j in range(group.num_columns))
            / (group.num_rows or 1)
            for group in groups
        ),
        default=1,
    )


def _batch_lengths(file: Any) -> list[int] | None:
    """From the headers of an Arrow file's messages. None if they are too many, or unreadable."""
    is_random_access = file.read_at(len(_ARROW_FILE), 0) == _ARROW_FILE
    file.seek(_SHORTEST_MESSAGE if is_random_access else 0)
    lengths: list[int] = []
    try:
        for _ in range(_MOST_COUNTED_MESSAGES):
            if file.size() - file.tell() < _SHORTEST_MESSAGE:
                return lengths
            with suppress(EOFError):  # The end of one stream, which another may follow.
                if (message := pa.ipc.read_message(file)).type == "record batch":
                    lengths.append(_batch_length(message.metadata.to_pybytes()))
                continue
            if is_random_access:
                return lengths
    except pa.ArrowException, OSError, struct.error:
        pass  # Reading the rows will say what is wrong, if anything is.
    return None


def _batch_length(flatbuffer: bytes) -> int:
    """`Message.header.length` in Arrow's Message.fbs, which pyarrow does not expose."""

    def read(kind: str, at: int) -> int:
        return int(struct.unpack_from(kind, flatbuffer, at)[0])

    def field(table: int, index: int) -> int:
        """Its position, or 0 if it has its default value."""
        vtable = table - read("<i", table)
        offset = read("<H", vtable + 4 + 2 * index) if 4 + 2 * index < read("<H", vtable) else 0
        return offset and table + offset

    header = field(read("<I", 0), 2)
    length = field(header + read("<I", header), 0)
    return length and read("<q", length)


def _open_ipc(file: Any) -> tuple[Any, Iterator[Any]]:
    """The schema and batches of either of Arrow's two framings."""
    is_random_access = file.read(len(_ARROW_FILE)) == _ARROW_FILE
    file.seek(0)
    if is_random_access:
        reader = pa.ipc.open_file(file)
        return reader.schema, _of_file(reader, file)
    stream = pa.ipc.open_stream(file)
    return stream.schema, _of_streams(stream, file)


def _check_single_parquet(file: Any, metadata: Any) -> None:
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
