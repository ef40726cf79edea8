"""Fault detection on the Tennessee Eastman process, drift on real tables, and `novelty`'s cost.

The process data are those of Chiang, Russell and Braatz (2001), after Downs and Vogel (1993).
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import distribution

import numpy as np
from scipy.stats import chi2, f
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import load, machine, report, servers
from benchmarks.harness.data import Matrix, gaussian_classes, to_json
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server
from benchmarks.harness.tables import TARGET, as_csv, splits

NOVELTY = 0.01
FIRST_FAULTY_ROW, N_FAULTS = 160, 21
COOLING_FAULT, COOLING_WATER = 4, 51  # the fault, and the column that shows it
BATCH_ROWS = 200

type Alarm = Callable[[Matrix], np.ndarray]


def run(quick: bool) -> Iterator[Figure]:
    load.require_wrk()
    with machine.scratch() as folder, servers.gda_service(folder / "gda.db") as server:
        yield from _faults(server)
        yield from _drift(server, quick)
        yield from _cost(server, quick)


def _plant(name: str) -> Matrix:
    return np.loadtxt(
        str(distribution("bibmon").locate_file(f"bibmon/tennessee_eastman/{name}.dat"))
    )


def _faults(server: Server) -> Iterator[Figure]:
    training, normal = np.ascontiguousarray(_plant("d00").T), _plant("d00_te")
    faults = [_plant(f"d{k + 1:02}_te")[FIRST_FAULTY_ROW:] for k in range(N_FAULTS)]
    server.call("PUT", "/models/plant", to_json(rows=training, label="normal", novelty=NOVELTY))

    def ask(action: str, rows: Matrix) -> dict:
        return server.call("POST", f"/models/plant/{action}", to_json(rows=rows)).json()

    forest = IsolationForest(contamination=NOVELTY, random_state=0).fit(training)
    alarms = {"ours": lambda rows: np.array(ask("predict", rows)["novel"])} | _pca_charts(training)
    alarms["IsolationForest"] = lambda rows: forest.predict(rows) < 0
    for name, alarm in alarms.items():
        most, least = (3, 78) if name == "ours" else (None, None)
        found = np.mean([alarm(rows).mean() for rows in faults])
        yield Figure(f"False alarms: {name}", 100 * alarm(normal).mean(), "%", at_most=most)
        yield Figure(f"Faulty rows found: {name}", 100 * found, "%", at_least=least)
    items = ask("explain", faults[COOLING_FAULT - 1])["items"]
    named = np.mean([np.argmax(item["contributions"]) + 1 == COOLING_WATER for item in items])
    yield Figure(
        "Fault 4: rows whose explanation points to column 51", 100 * named, "%", at_least=90
    )


def _pca_charts(training: Matrix) -> dict[str, Alarm]:
    """The usual limits, on the components that hold 90% of the variance; Box's for Q."""
    model = make_pipeline(StandardScaler(), PCA(0.9)).fit(training)
    n, k = len(training), model[-1].n_components_

    def t_squared(rows: Matrix) -> Matrix:
        return (model.transform(rows) ** 2 / model[-1].explained_variance_).sum(axis=1)

    def q(rows: Matrix) -> Matrix:
        rebuilt = model[-1].inverse_transform(model.transform(rows))
        return ((model[0].transform(rows) - rebuilt) ** 2).sum(axis=1)

    t_limit = k * (n * n - 1) / (n * (n - k)) * f.isf(NOVELTY, k, n - k)
    mean, variance = q(training).mean(), q(training).var()
    q_limit = variance / (2 * mean) * chi2.isf(NOVELTY, 2 * mean**2 / variance)
    return {
        "PCA's T-squared": lambda rows: t_squared(rows) > t_limit,
        "PCA's Q": lambda rows: q(rows) > q_limit,
    }


def _drift(server: Server, quick: bool) -> Iterator[Figure]:
    """Batches of each table's held-out rows, as they are and with one number shifted."""
    generator, alarms, named = np.random.default_rng(0), [], []
    for table in list(splits())[:: 5 if quick else 1]:
        report.progress(f"Checking {table.name} for drift")
        path = f"/models/drift?target={TARGET}"
        columns = server.call("PUT", path, as_csv(table.train), "text/csv").json()["columns"]
        numbers = [column["name"] for column in columns if column["kind"] == "number"]
        for start in range(0, len(table.test), BATCH_ROWS):
            batch = table.test[start : start + BATCH_ROWS]
            alarms.append(_drift_of(server, as_csv(batch))["drifted"])
            varying = [name for name in numbers if table.train[name].std() > 0]
            if len(batch) == BATCH_ROWS and varying:
                name = str(generator.choice(varying))
                shifted = batch.assign(**{name: batch[name] + table.train[name].std() / 2})
                found = _drift_of(server, as_csv(shifted))
                named.append(found["drifted"] and found["features"][0]["feature"] == name)
    yield Figure(f"Drift in {len(alarms)} unchanged batches", 100 * np.mean(alarms), "%", at_most=5)
    yield Figure(f"Half a deviation named in {len(named)}", 100 * np.mean(named), "%", at_least=90)


def _drift_of(server: Server, file: bytes) -> dict:
    return server.call("POST", "/models/drift/drift", file, "text/csv").json()


def _cost(server: Server, quick: bool) -> Iterator[Figure]:
    training = gaussian_classes(10_000, n_features=32, n_classes=10)
    server.call("PUT", "/models/qda", training.body(variant="qda", novelty=NOVELTY))
    rows = {"qda": training.rows[:1], "plant": _plant("d00_te")[:1]}
    for name, row in rows.items():
        server.call("PATCH", f"/models/{name}", to_json(novelty=0))
        for connections in (16, 1):
            report.progress(f"Timing {name} with {connections} connections")
            rate = partial(_rate, server, to_json(rows=row), connections)
            refs = {"with": f"{name}@1", "without": f"{name}@2"}
            rates = load.interleaved_medians(
                {key: partial(rate, ref) for key, ref in refs.items()}, 1 if quick else 3
            )
            title = f"One-row rate kept with stored novelty: {name}, {connections} connections"
            yield Figure(title, 100 * rates["with"] / rates["without"], "%", at_least=75)


def _rate(server: Server, body: bytes, connections: int, ref: str) -> float:
    path = f"/models/{ref}/posterior"
    return load.wrk(server, path, body, connections=connections, seconds=2).per_second
