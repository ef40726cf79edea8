"""Rows as a request body, in each form that the service reads."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness.data import Matrix, to_json
from gda_service.tables.files import Format


@dataclass(frozen=True)
class Body:
    content: bytes
    media_type: str
    target: str | None  # the column of labels, unless they are a list


def body_of(form: str, rows: Matrix, labels: np.ndarray | None = None) -> Body:
    """`form` is `lists`, `records`, or the suffix of a file."""
    if form == "lists":
        fields = {} if labels is None else {"labels": labels.tolist()}
        return Body(to_json(rows=rows, **fields), Format.JSON.value, None)
    file = io.BytesIO()
    if form == "npy":
        np.save(file, rows if labels is None else np.column_stack([rows, labels]))
        return Body(file.getvalue(), Format.NPY.value, f"x{rows.shape[1] + 1}")
    frame = pd.DataFrame(rows, columns=[f"x{j + 1}" for j in range(rows.shape[1])])
    if labels is not None:
        frame["label"] = labels
    if form == "records":
        return Body(to_json(rows=frame.to_dict("records")), Format.JSON.value, "label")
    if form == "arrow":
        table = pa.Table.from_pandas(frame, preserve_index=False)
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    elif form == "ndjson":
        frame.to_json(file, orient="records", lines=True, double_precision=15)
    else:
        {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[form](
            file, index=False
        )
    return Body(file.getvalue(), Format[form.upper()].value, "label")
