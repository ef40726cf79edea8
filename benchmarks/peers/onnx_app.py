"""The tuned baseline: FastAPI, orjson and ONNX Runtime, serving `model.onnx`.

It has no validation, keys, metrics or store, and scores on the event loop, so it pays for
nothing but the answer.
"""

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response


def create_app() -> FastAPI:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options, ["CPUExecutionProvider"])
    dtype = np.float32 if session.get_inputs()[0].type == "tensor(float)" else np.float64
    app = FastAPI(openapi_url=None)  # No documentation routes to try before ours.

    @app.post("/posterior")
    async def posterior(request: Request) -> Response:
        rows = np.array(orjson.loads(await request.body())["rows"], dtype=dtype)
        labels, probabilities = session.run(None, {"X": rows})
        reply = {"labels": labels.ravel(), "probabilities": probabilities}
        content = orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(content, media_type="application/json")

    @app.get("/ready")
    async def ready() -> Response:
        return Response()

    return app
