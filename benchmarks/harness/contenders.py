"""The same `qda` model behind our server and behind each peer."""

import json
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from benchmarks.harness import environments, servers
from benchmarks.harness.data import Dataset, Matrix, to_json
from benchmarks.harness.servers import Server


class Contender(ABC):
    """A server with a fitted model, kept in `folder`, and how to ask it for posteriors."""

    name: str
    path: str
    tolerance = 1e-8  # How far its probabilities may be from scikit-learn's.

    def __init__(self, folder: Path, training: Dataset) -> None:
        self.folder = folder
        folder.mkdir()
        self._fit(training)

    @abstractmethod
    def _fit(self, training: Dataset) -> None: ...

    @abstractmethod
    def start(self) -> AbstractContextManager[Server]:
        """Serve the model until the block ends."""

    def body(self, rows: Matrix) -> bytes:
        """The request for these rows' posteriors."""
        return to_json(rows=rows)

    def posteriors(self, server: Server, rows: Matrix) -> Matrix:
        """The probabilities (rows x classes) that the server gives."""
        return np.array(server.call("POST", self.path, self.body(rows)).json()["probabilities"])


class GdaService(Contender):
    """Our server, with default settings and the SQLite store."""

    name = "gda-service"
    path = "/models/bench/posterior"

    def _fit(self, training: Dataset) -> None:
        with self.start() as server:
            server.call("PUT", "/models/bench", training.body(variant="qda"))

    def start(self) -> AbstractContextManager[Server]:
        return servers.gda_service(self.folder / "gda.db")


class MLServer(Contender):
    """MLServer's scikit-learn runtime, tuned for one core. Its metrics stay on, as ours do."""

    name = "MLServer"
    path = "/v2/models/bench/infer"

    def _fit(self, training: Dataset) -> None:
        _export("mlserver", training, self.folder / "model.joblib")
        model = {
            "name": "bench",
            "implementation": "mlserver_sklearn.SKLearnModel",
            # Probabilities alone: asking for labels too would make it score the rows twice.
            "parameters": {"uri": "model.joblib", "extra": {"predict_fn": "predict_proba"}},
        }
        (self.folder / "model-settings.json").write_text(json.dumps(model))

    def start(self) -> AbstractContextManager[Server]:
        http_port, grpc_port, metrics_port = servers.free_ports(3)
        settings = {
            "host": servers.HOST,
            "http_port": http_port,
            "grpc_port": grpc_port,
            "metrics_port": metrics_port,
            "parallel_workers": 0,  # By default every request is pickled to another process.
            "debug": False,  # By default every request is logged.
            "gzip_enabled": False,
        }
        (self.folder / "settings.json").write_text(json.dumps(settings))
        command = [environments.python_for("mlserver").with_name("mlserver"), "start", "."]
        return servers.running(
            command, port=http_port, ready_path="/v2/models/bench/ready", folder=self.folder
        )

    def body(self, rows: Matrix) -> bytes:
        # The protocol allows nested rows too, but a flat list is less for it to parse.
        tensor = {"name": "rows", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel()}
        return to_json(inputs=[tensor])

    def posteriors(self, server: Server, rows: Matrix) -> Matrix:
        (output,) = server.call("POST", self.path, self.body(rows)).json()["outputs"]
        return np.reshape(output["data"], output["shape"])


class OnnxBaseline(Contender):
    """What a careful engineer would write instead: see `peers/onnx_app.py`."""

    name = "FastAPI + ONNX"
    path = "/posterior"
    tolerance = 1e-4  # It may use single precision, which is ONNX Runtime at its fastest.
    precision = np.float32

    def _fit(self, training: Dataset) -> None:
        _export("onnx", training, self.folder / "model.onnx", np.dtype(self.precision).name)

    def start(self) -> AbstractContextManager[Server]:
        python = environments.python_for("onnx")
        return servers.uvicorn(python, "onnx_app", environments.PEERS, self.folder)


class ExactOnnxBaseline(OnnxBaseline):
    """The same in double precision, which is what our answers have."""

    name = "FastAPI + ONNX in doubles"
    tolerance = 1e-6
    precision = np.float64


def _export(peer: str, training: Dataset, model: Path, *precision: str) -> None:
    # A pickle is only good for the release that wrote it, so the peer's own Python fits.
    data = model.with_name("training.npz")
    np.savez(data, rows=training.rows, labels=training.labels)
    script = environments.PEERS / "export_qda.py"
    environments.execute(environments.python_for(peer), script, data, model, *precision)
