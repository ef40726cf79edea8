"""The fits that choose: the default on a wide table, and `flexible` on a long one."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import in_process, load, machine, report
from benchmarks.harness.connection import Connection
from benchmarks.harness.forms import body_of
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server, gda_service
from benchmarks.suites.interfaces import both_servers
from benchmarks.suites.large import watched

WIDE_RATIO = 3
LONG_ROWS, LONG_MEGABYTES = 1_000_000, 500
# Four times the rows may take this much longer, and still count as linear.
QUADRUPLED_TIME = 4.8


def run(quick: bool) -> Iterator[Figure]:
    yield from _wide(quick)
    yield from _long()


def _wide(quick: bool) -> Iterator[Figure]:
    """A few shared factors correlate the features, as in spectra and gene expression."""
    report.progress("Fitting 100 x 4,000")
    rng, labels = np.random.default_rng(0), np.arange(100) % 3
    rows = rng.standard_normal((100, 5)) @ rng.standard_normal((5, 4000))
    rows += rng.standard_normal((100, 4000)) + rng.standard_normal((3, 4000))[labels] / 8
    body = body_of("npy", rows, labels)

    def seconds_to_fit(server: Server, path: str) -> float:
        with Connection(server) as line:
            fit = partial(line.call, "PUT", path, body.content, body.media_type)
            return in_process.seconds(fit)

    with both_servers() as (ours, theirs):
        timers = {
            name: partial(seconds_to_fit, theirs, f"/model?form=npy&estimator={name}")
            for name in ("shrunk-lsqr", "shrunk-eigen")
        }
        timers["ours"] = partial(seconds_to_fit, ours, f"/models/m?target={body.target}")
        times = load.interleaved_medians(timers, 1 if quick else 3)
    seconds = times.pop("ours")
    yield Figure("100 x 4,000: the default fit", seconds, "s")
    ratio = min(times.values()) / seconds
    yield Figure("100 x 4,000: ratio to scikit-learn's shrunk LDA", ratio, "x", at_least=WIDE_RATIO)


def _long() -> Iterator[Figure]:
    report.progress("Fitting flexible to a million rows of CSV")
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((LONG_ROWS, 16))
    # Curves and an interaction, so that the further parts earn their weights.
    signal = np.sin(3 * rows[:, 0]) + np.sin(2 * rows[:, 1] * rows[:, 2]) + np.abs(rows[:, 3])
    labels = np.digitize(signal + rng.standard_normal(LONG_ROWS) / 3, [0.3, 1.3])
    results = []
    with (
        machine.scratch() as folder,
        gda_service(folder / "gda.db") as server,
        Connection(server) as line,
    ):
        # The first loads libraries.
        for n_rows in (20_000, LONG_ROWS // 4, LONG_ROWS):
            body = body_of("csv", rows[:n_rows], labels[:n_rows])
            path = f"/models/m?variant=flexible&target={body.target}"
            fit = partial(line.call, "PUT", path, body.content, body.media_type)
            results.append(watched(server, fit))
        parts = server.call("GET", "/models/m").json()["flexible"]["parts"]
    _, (quarter, _), (seconds, megabytes) = results
    yield Figure(f"A million rows: fit flexible, in {len(parts)} parts", seconds, "s")
    growth = seconds / quarter
    yield Figure("A million rows: time over a quarter's", growth, "x", at_most=QUADRUPLED_TIME)
    yield Figure("A million rows: peak memory", megabytes, "MB", at_most=LONG_MEGABYTES)
