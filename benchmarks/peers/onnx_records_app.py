"""Like `onnx_app`, for a whole pipeline that takes records, with an input for each column."""

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response


def create_app() -> FastAPI:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options, ["CPUExecutionProvider"])
    types = {
        each.name: np.float32 if each.type == "tensor(float)" else object
        for each in session.get_inputs()
    }
    app = FastAPI(openapi_url=None)

    @app.post("/models/{name}/posterior")
    async def posterior(request: Request) -> Response:
        rows = orjson.loads(await request.body())["rows"]
        inputs = {
            name: np.array([row[name] for row in rows], kind)[:, None]
            for name, kind in types.items()
        }
        labels, probabilities = session.run(None, inputs)
        reply = {"labels": labels.ravel().tolist(), "probabilities": probabilities}
        return Response(
            orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
        )

    @app.get("/ready")
    async def ready() -> Response:
        return Response()

    return app
