"""Classify a file of any size: read it here, by the server's rules, and send it in batches."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gda_service.budget import Budget
from gda_service.cli.escaping import printable
from gda_service.cli.progress import row_counter
from gda_service.cli.running import write
from gda_service.client import Client, ServiceError
from gda_service.client.bodies import file_format, query_of
from gda_service.errors import InvalidError, UnreadableError, quote
from gda_service.features.documents import encoding_from
from gda_service.features.unseen import UnseenLevels
from gda_service.schemas.rows import ColumnOptions
from gda_service.schemas.scoring import PosteriorOptions, Prediction
from gda_service.settings import Limits
from gda_service.tables.csv.writing import PredictionTable
from gda_service.tables.dataset import Meter
from gda_service.tables.files import standard_charset
from gda_service.tables.labels import label_text
from gda_service.tables.payload import Payload
from gda_service.tables.table import Table

# Sent and received together. Much larger batches would be spooled by the server, and be slower.
_CELLS_AT_ONCE = 400_000


def predict_file(
    client: Client, ref: str, file: Path, flags: dict[str, Any], labels_only: bool
) -> None:
    # A write to the model in the meantime must not change who answers.
    model = client.describe(ref)
    pinned = f"{model.name}@{model.version}"
    with _payload(file, flags) as payload, row_counter() as count:
        options = payload.options(PosteriorOptions)
        if labels_only and options.include:
            raise InvalidError("invalid_option", "Give either --labels-only or --include.")
        sent = options.model_dump(
            exclude={*ColumnOptions.model_fields, "model"}, exclude_unset=True
        )
        encoding = encoding_from(model.features, model.columns, model.na_values)
        n_matrices = 0 if labels_only else 1 + len(options.include or ())
        batches = _Batches(
            partial(client.predict if labels_only else client.posterior, pinned, **sent),
            _CELLS_AT_ONCE // (len(encoding.cell_names) + n_matrices * len(model.classes)) + 1,
        )
        output = PredictionTable(
            model.classes, options.id, printable if sys.stdout.isatty() else str
        )
        position = {label: k for k, label in enumerate(model.classes)}
        fields: list[str] = []
        unseen = UnseenLevels()
        for table in payload.dataset(options).tables(Meter(Budget(payload.limits)), encoding):
            table.refuse_gaps(options.missing)
            unseen.add(table)
            for rows, reply in batches.score(table):
                positions = np.array([position[label] for label in reply.labels])
                # The first reply decides the columns. Only `n_missing` can come and go.
                wanted = "probabilities", *(options.include or ()), "novel", "n_missing"
                fields = fields or [
                    "labels",
                    *(f for f in wanted if getattr(reply, f, None) is not None),
                ]
                given = {name: getattr(reply, name) for name in fields[1:]}
                outputs = {
                    name: [0] * len(positions) if v is None else v for name, v in given.items()
                }
                write(b"".join(output.lines(positions, outputs, table.ids and table.ids[rows])))
                count(len(reply.labels))
    for note in unseen.notes():
        print(f"Note: {printable(note.message)}", file=sys.stderr)


def _sendable(table: Table) -> Any:
    """The numbers alone, or with categories an Arrow table."""
    encoding, starts = table.encoding, table.encoding.cell_starts.tolist()
    if all(column.size for column in encoding.columns):
        return table.values
    import pyarrow as pa

    arrays = []
    for j, column in enumerate(encoding.columns):
        cells = pa.array(table.values[:, starts[j] : starts[j + 1]].ravel(), from_pandas=True)
        if column.kind == "vector":
            cells = pa.FixedSizeListArray.from_arrays(cells, column.size)
        elif column.kind == "category":
            levels = map(label_text, [*column.levels, *table.new_levels.get(j, ())])
            cells = pa.array(levels, pa.string()).take(cells.cast(pa.int32()))
        arrays.append(cells)
    return pa.table(arrays, names=list(encoding.names))


class _Batches:
    """They shrink until they are within the server's limits, whatever those are."""

    def __init__(self, classify: partial[Prediction], size: int) -> None:
        self._classify, self._size = classify, size

    def score(self, table: Table) -> Iterator[tuple[slice, Prediction]]:
        start, whole = 0, _sendable(table)
        while start < len(table):
            rows = slice(start, min(start + self._size, len(table)))
            try:
                reply = self._classify(whole[rows])
            except ServiceError as error:
                # Halving also finds a row that is too far out, which the server does not name.
                if error.status != 413 and error.code != "out_of_range":
                    raise
                if rows.stop - start == 1:
                    detail = f"At {table.place(start).text}: {error.detail}"
                    raise ServiceError(error.code, detail, (), error.status) from None
                self._size = (rows.stop - start) // 2
            else:
                yield rows, reply
                start = rows.stop


@contextmanager
def _payload(file: Path, flags: dict[str, Any]) -> Iterator[Payload]:
    found, gzipped = file_format(file)
    with tempfile.TemporaryDirectory(prefix="gda-") as folder:
        if gzipped:
            file = _unpacked(file, Path(folder) / "rows")
        charset = standard_charset(flags.get("charset"))
        # The server's limits apply to each batch, and the file is the caller's own.
        yield Payload(
            file, file.stat().st_size, found, charset, Limits.unbounded(), query_of(flags)
        )


def _unpacked(file: Path, copy: Path) -> Path:
    """Some formats are read twice, or from their end."""
    try:
        with gzip.open(file) as packed, copy.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise UnreadableError(
            "invalid_file", f"{quote(file.name)} is not valid gzip data. Check that it is whole."
        ) from None
    return copy
