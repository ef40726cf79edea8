"""The Open Inference Protocol beside MLServer; then the Python client and the commands."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import BenchmarkError, environments, load, machine, report
from benchmarks.harness.contenders import GdaService, MLServer
from benchmarks.harness.data import Dataset, Matrix, gaussian_classes, to_json
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server
from gda_service.client import Client

N_ROWS = 10_000
_LENGTH = "Inference-Header-Content-Length"


def run(quick: bool) -> Iterator[Figure]:
    load.require_wrk()
    report.print_setting({MLServer.name: environments.versions("mlserver", "mlserver")})
    large = 200_000 if quick else 1_000_000
    training, unseen = gaussian_classes(N_ROWS + large, n_features=32, n_classes=10).split(N_ROWS)
    with machine.scratch() as folder:
        ours, peer = GdaService(folder / "ours", training), MLServer(folder / "peer", training)
        with ours.start() as server:
            with peer.start() as peer_server:
                for n_rows in (1, N_ROWS):
                    yield from _race(server, peer, peer_server, unseen.rows[:n_rows], quick)
            for data in (unseen.split(100)[0], unseen):
                frame = pl.DataFrame(data.rows, [f"x{j + 1}" for j in range(32)], orient="row")
                frame = frame.with_columns(label=data.labels)
                yield from _client(server, data, frame, quick)
                frame.write_csv(folder / "rows.csv")
                yield from _commands(server, folder / "rows.csv", len(frame))


def _race(
    server: Server, peer: MLServer, peer_server: Server, rows: Matrix, quick: bool
) -> Iterator[Figure]:
    size = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    report.progress(f"Timing {size} a request")
    tensor = {"name": "rows", "datatype": "FP64", "shape": rows.shape}
    outputs = [{"name": "predict_proba"}]
    text = to_json(inputs=[tensor | {"data": rows.ravel()}], outputs=outputs)
    header = to_json(
        inputs=[tensor | {"parameters": {"binary_data_size": rows.nbytes}}],
        outputs=outputs,
        parameters={"binary_data_output": True},
    )
    binary = header + rows.tobytes()

    reply = server.client.post(peer.path, content=binary, headers={_LENGTH: str(len(header))})
    from_binary = np.frombuffer(reply.content[int(reply.raise_for_status().headers[_LENGTH]) :])
    from_json = server.call("POST", peer.path, text).json()["outputs"][0]["data"]
    expected = peer.posteriors(peer_server, rows).ravel()
    if not np.allclose([from_binary, from_json], expected, rtol=0, atol=peer.tolerance):
        raise BenchmarkError("the protocol's probabilities differ from MLServer's")

    requests = {
        "binary": partial(load.wrk, server, peer.path, binary, headers={_LENGTH: str(len(header))}),
        "JSON": partial(load.wrk, server, peer.path, text),
        "MLServer's JSON": partial(load.wrk, peer_server, peer.path, peer.body(rows)),
    }

    def rate(name: str, seconds: int) -> float:
        return requests[name](connections=16 if len(rows) == 1 else 2, seconds=seconds).per_second

    for name in requests:
        rate(name, seconds=1)  # Warm up.
    rounds, seconds = (1, 2) if quick else (5, 4)
    rates = load.interleaved_medians({n: partial(rate, n, seconds) for n in requests}, rounds)
    for name, per_second in rates.items():
        yield Figure(f"{size}: {name}", per_second, "req/s")
    for name in ("binary", "JSON"):
        ratio = rates[name] / rates["MLServer's JSON"]
        yield Figure(f"{size}: {name}, ratio to MLServer", ratio, "x")


def _client(server: Server, data: Dataset, frame: pl.DataFrame, quick: bool) -> Iterator[Figure]:
    report.progress(f"Timing the client on {len(frame):,} rows")
    with Client(server.url, trust_env=False) as client:
        calls: dict[str, Callable[[], object]] = {
            "fit, array": lambda: client.fit("timed", data.rows, data.labels, variant="qda"),
            "fit, frame": lambda: client.fit("timed", frame, target="label", variant="qda"),
            "probabilities, array": lambda: client.probabilities("bench", data.rows),
            "probabilities, frame": lambda: client.probabilities("bench", frame),
            "posterior, array": lambda: client.posterior("bench", data.rows),
        }
        for name, call in calls.items():
            call()  # Warm up.
            seconds = statistics.median(_seconds(call) for _ in range(1 if quick else 5))
            yield Figure(f"Client, {len(frame):,} rows: {name}", seconds * 1e3, "ms")


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _commands(server: Server, file: Path, n_rows: int) -> Iterator[Figure]:
    report.progress(f"Timing the commands on {n_rows:,} rows")
    for verb, *arguments in (
        ("fit", "timed", file, "--target", "label", "--variant", "qda"),
        ("predict", "bench", file),
    ):
        command = [sys.executable, "-m", "gda_service", verb, *arguments, "--url", server.url]
        started, peak = time.perf_counter(), 0
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)
        if process.returncode:
            raise BenchmarkError(f"gda-service {verb} exited with status {process.returncode}")
        yield Figure(f"Command, {n_rows:,} rows: {verb}", time.perf_counter() - started, "s")
        yield Figure(f"Command, {n_rows:,} rows: {verb}, peak memory", peak / 1e6, "MB")
