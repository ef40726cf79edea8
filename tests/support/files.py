"""Write a data frame in each format, with the libraries that users would."""

import io

import numpy as np
import pyarrow as pa

MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "ndjson": "application/x-ndjson",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "npy": "application/x-npy",
}
NAMED_FORMATS = list(MEDIA_TYPES)[:-1]


def written(frame, kind):
    """With the index, where pandas writes one by default."""
    file = io.BytesIO()
    if kind == "arrow":
        table = pa.Table.from_pandas(frame)
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table, max_chunksize=100)
    elif kind == "ndjson":
        frame.to_json(file, orient="records", lines=True, double_precision=15)
    elif kind == "npy":
        np.save(file, frame)
    else:
        {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[kind](file)
    return file.getvalue()


def upload(content, kind="csv", **options):
    """The arguments of a request that sends it as the body."""
    content = content.encode() if isinstance(content, str) else content
    return {"content": content, "headers": {"Content-Type": MEDIA_TYPES[kind]}, "params": options}
