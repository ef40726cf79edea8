"""Thirty real tables, sent as raw CSV with only `target`, beside the usual tuned classifiers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.harness import machine, report, servers
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server
from benchmarks.harness.tables import TARGET, Split, as_csv, splits

CSV = "text/csv"


class Results(NamedTuple):
    accuracy: float
    log_loss: float
    seconds: float  # to fit, from the upload to the stored model


class Match(NamedTuple):
    ours: str
    query: str
    peer: str
    least_speed: float  # as a multiple of the peer's


MATCHES = (
    Match("default", "", "LogisticRegressionCV", 1),
    Match("flexible", "&variant=flexible", "LightGBM", 2),
)


def run(quick: bool) -> Iterator[Figure]:
    tables = list(splits())[:: 5 if quick else 1]
    with (
        machine.scratch() as folder,
        servers.gda_service(folder / "gda.db") as ours,
        servers.peer("tabular", folder) as theirs,
    ):
        for match in MATCHES:
            results = []
            # The first table goes twice, since the first request loads libraries.
            for table in (tables[0], *tables):
                report.progress(f"Fitting {table.name}: {match.ours} and {match.peer}")
                pair = (
                    trial(ours, match.ours, match.query, table),
                    trial(theirs, match.peer, "", table),
                )
                results.append(pair)
            yield from _figures(match, tables, np.array(results[1:]))


def trial(server: Server, name: str, query: str, table: Split) -> Results:
    path = f"/models/{name}"
    fitted = server.call("PUT", f"{path}?target={TARGET}{query}", as_csv(table.train), CSV)
    rows = as_csv(table.test.drop(columns=TARGET))
    reply = server.call("POST", f"{path}/posterior", rows, CSV).json()
    truth = np.unique(table.train[TARGET]).searchsorted(table.test[TARGET])  # Both sort them.
    probabilities = np.array(reply["probabilities"])
    # Both sides' probabilities are clipped alike, as scikit-learn's own log-loss does.
    chances = np.maximum(probabilities[np.arange(len(truth)), truth], np.finfo(float).eps)
    accuracy = float(np.mean(probabilities.argmax(axis=1) == truth))
    return Results(accuracy, float(-np.log(chances).mean()), fitted.elapsed.total_seconds())


def _figures(match: Match, tables: list[Split], results: np.ndarray) -> Iterator[Figure]:
    """`results` are (tables, ours and theirs, the fields of `Results`)."""
    name, _, peer, least_speed = match
    for table, (ours, theirs) in zip(tables, results, strict=True):
        about = f"{peer}: {theirs[1]:.3f}; accuracy {ours[0]:.1%} to {theirs[0]:.1%}"
        yield Figure(
            f"{table.name}, {name}: log-loss ({about}; {theirs[2] / ours[2]:.1f}x as fast)",
            ours[1],
            "",
        )
    ours, theirs = (Results(*each) for each in results.mean(axis=0))
    yield Figure(
        f"Mean accuracy: {name}", 100 * ours.accuracy, "%", at_least=round(100 * theirs.accuracy, 2)
    )
    yield Figure(f"Mean log-loss: {name}", ours.log_loss, "", at_most=round(theirs.log_loss, 4))
    yield Figure(f"Mean time to fit: {name}", ours.seconds, "s")
    yield Figure(
        f"Speed: {name} over {peer}", theirs.seconds / ours.seconds, "x", at_least=least_speed
    )
    worst = max(loss / _base_rate_loss(t) for t, loss in zip(tables, results[:, 0, 1], strict=True))
    yield Figure(f"Worst log-loss over the base rates': {name}", worst, "x", at_most=1)
    ours, theirs = (
        Results(*each) for each in results[[t.is_business for t in tables]].mean(axis=0)
    )
    yield Figure(
        f"Business tables, {name}: accuracy ({peer}: {theirs.accuracy:.1%})",
        100 * ours.accuracy,
        "%",
    )
    yield Figure(
        f"Business tables, {name}: log-loss ({peer}: {theirs.log_loss:.3f})", ours.log_loss, ""
    )


def _base_rate_loss(table: Split) -> float:
    rates = table.train[TARGET].value_counts(normalize=True)
    return float(-np.log(rates[table.test[TARGET]]).mean())
