"""scikit-learn behind the thinnest routes that will do: no validation, keys or metrics.

Each format is read by the usual fast library for it.
"""

import io
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
from fastapi import FastAPI, Request, Response

from benchmarks.peers.estimators import ESTIMATORS, store

_FRAME_READERS = {
    "csv": lambda file: pd.read_csv(file),
    "parquet": lambda file: pd.read_parquet(file),
    "arrow": lambda file: pa.ipc.open_stream(file).read_pandas(),
    "ndjson": lambda file: pd.read_json(file, lines=True),
    "xlsx": lambda file: pd.read_excel(file, engine="calamine"),
}


def _read(body: bytes, form: str, labelled: bool) -> tuple[Any, Any]:
    if form == "npy":
        table = np.load(io.BytesIO(body))
        return (table[:, :-1], table[:, -1].astype(int)) if labelled else (table, None)
    if form in _FRAME_READERS:
        frame = _FRAME_READERS[form](io.BytesIO(body))
        labels = frame.pop("label").to_numpy() if labelled else None
        return frame.to_numpy(), labels
    document = orjson.loads(body)
    rows = document["rows"]
    if form == "lists":
        return np.array(rows), document.get("labels")
    names = [name for name in rows[0] if name != "label"]
    picked = map(itemgetter(*names), rows)
    cells = np.fromiter(chain.from_iterable(picked) if len(names) > 1 else picked, float)
    return cells.reshape(len(rows), -1), [row["label"] for row in rows] if labelled else None


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None)
    fitted = {}

    @app.post("/posterior")
    async def posterior(request: Request) -> Response:
        form, model = request.query_params["form"], fitted["model"]
        probabilities = model.predict_proba(_read(await request.body(), form, labelled=False)[0])
        if form == "npy":
            file = io.BytesIO()
            np.save(file, probabilities)
            return Response(file.getvalue())
        labels = model.classes_[probabilities.argmax(axis=1)]
        reply = {
            "labels": labels if labels.dtype.kind == "i" else labels.tolist(),
            "probabilities": np.ascontiguousarray(probabilities),
        }
        return Response(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY))

    @app.put("/model")
    async def fit(request: Request) -> Response:
        rows, labels = _read(await request.body(), request.query_params["form"], labelled=True)
        fitted["model"] = ESTIMATORS[request.query_params["estimator"]]().fit(rows, labels)
        store(fitted["model"])
        return Response(b"{}")

    @app.get("/ready")
    async def ready() -> Response:
        return Response()

    return app
