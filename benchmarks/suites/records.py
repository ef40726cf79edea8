"""Records with text columns to `/posterior`, beside the usual pipelines behind FastAPI."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import pandas as pd

from benchmarks.harness import BenchmarkError, environments, load, machine, report, servers
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server
from benchmarks.harness.tables import TARGET, as_csv, splits

TABLE = "wa_churn"  # 19 columns: 10 of text, and one with gaps


class Match(NamedTuple):
    ours: str
    query: str
    peer: str
    floors: dict[int, float]  # over scikit-learn, by the rows in a request


MATCHES = (
    Match("default", "", "LogisticRegression", {1: 30, 1000: 2.5}),
    Match("flexible", "&variant=flexible", "HistGradientBoostingClassifier", {1: 20, 1000: 2}),
)


def run(quick: bool) -> Iterator[Figure]:
    load.require_wrk()
    table = next(each for each in splits() if each.name == TABLE)
    training, rows = as_csv(table.train), table.test.drop(columns=TARGET)
    with machine.scratch() as folder, ExitStack() as stack:
        ours = stack.enter_context(servers.gda_service(folder / "gda.db"))
        theirs = stack.enter_context(servers.peer("tabular", folder))
        for name, query, peer, floors in MATCHES:
            fitted = ours.call(
                "PUT", f"/models/{name}?target={TARGET}{query}", training, "text/csv"
            )
            parts = [part["name"] for part in (fitted.json()["flexible"] or {}).get("parts", ())]
            report.print_setting({name: " + ".join(parts) or fitted.json()["variant"]})
            theirs.call("PUT", f"/models/{peer}?target={TARGET}", training, "text/csv")
            with _in_onnx_runtime(folder / peer, training, peer) as onnx:
                field = {
                    name: (ours, name),
                    "scikit-learn": (theirs, peer),
                    "ONNX Runtime": (onnx, peer),
                }
                for n_rows, floor in floors.items():
                    yield from _race(field, rows[:n_rows], floor, quick)


def _in_onnx_runtime(folder: Path, training: bytes, peer: str) -> AbstractContextManager[Server]:
    folder.mkdir()
    (folder / "training.csv").write_bytes(training)
    python, script = environments.python_for("onnx"), environments.PEERS / "export_pipeline.py"
    environments.execute(python, script, folder, TARGET, peer)
    return servers.uvicorn(python, "onnx_records_app", environments.PEERS, folder)


def _race(
    field: dict[str, tuple[Server, str]], rows: pd.DataFrame, floor: float, quick: bool
) -> Iterator[Figure]:
    body = orjson.dumps({"rows": rows.astype(object).where(rows.notna(), None).to_dict("records")})
    paths = {name: f"/models/{model}/posterior" for name, (_, model) in field.items()}
    _, expected, converted = (
        np.array(server.call("POST", paths[name], body).json()["probabilities"])
        for name, (server, _) in field.items()
    )
    # Its model has no indicator for gaps, and is in single precision.
    if not np.median(np.abs(converted - expected)) < 0.05:
        raise BenchmarkError("ONNX Runtime's probabilities differ from scikit-learn's")

    def rate(name: str, seconds: int) -> float:
        connections = 16 if len(rows) == 1 else 4
        return load.wrk(
            field[name][0], paths[name], body, connections=connections, seconds=seconds
        ).per_second

    ours, size = next(iter(field)), "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    report.progress(f"Timing {ours} at {size} a request")
    rates = load.interleaved_medians(
        {name: partial(rate, name, 2) for name in field}, 1 if quick else 3
    )
    yield Figure(f"{ours}, {size}", rates[ours], "req/s")
    yield Figure(
        f"{ours}, {size}: over scikit-learn",
        rates[ours] / rates["scikit-learn"],
        "x",
        at_least=floor,
    )
    yield Figure(f"{ours}, {size}: over ONNX Runtime", rates[ours] / rates["ONNX Runtime"], "x")
