"""Plots and the playground, and what drawing costs the predictions beside it."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.harness import BenchmarkError, load, machine, report
from benchmarks.harness.data import gaussian_classes
from benchmarks.harness.report import Figure
from benchmarks.harness.servers import Server, gda_service
from benchmarks.suites.operations import MODEL, PROBE_INTERVAL_SECONDS, SmallModel

# Features, classes, and the variant. The last two show that the work is bounded.
SHAPES = [
    (1, 2, "qda"),
    (2, 2, "qda"),
    (32, 10, "qda"),
    (2, 20, "qda"),
    (8, 1000, "gnb"),
    (4096, 3, "gnb"),
]

# From moving a slider until the frame after the new shapes have been put in the page.
_MOVE_A_SLIDER = """async (slider) => {
  const drawn = new Promise((done) =>
    new MutationObserver(done).observe(document.querySelector(".sketch g"), { childList: true }));
  const started = performance.now();
  slider.value = -slider.value;
  slider.dispatchEvent(new Event("input"));
  await drawn;
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - started;
}"""


def run(quick: bool) -> Iterator[Figure]:
    rounds, small = 5 if quick else 21, SmallModel()
    with machine.scratch() as folder, gda_service(folder / "gda.db") as server:
        yield Figure("Time to ready", server.seconds_to_ready, "s")
        server.call("PUT", MODEL, small.fit)
        first = _milliseconds(partial(server.call, "GET", f"{MODEL}/plot"))
        yield Figure("First plot, which starts a helper", first, "ms")
        yield from _plots(server, rounds)
        yield from _redraws(server, rounds)
        yield from _predictions(server, small, seconds=2 if quick else 10)


def _plots(server: Server, rounds: int) -> Iterator[Figure]:
    report.progress("Timing plots")
    for n_features, n_classes, variant in SHAPES:
        data = gaussian_classes(40 * n_classes, n_features, n_classes)
        server.call("PUT", "/models/drawn", data.body(variant=variant))
        for file_format in ("png", "svg"):
            draw = partial(server.call, "GET", f"/models/drawn/plot?format={file_format}")
            name = f"Plot, D = {n_features:,}, K = {n_classes:,}: {file_format}"
            yield Figure(name, _warm_median(draw, rounds), "ms")
    for n_rows, repeats in ((1000, rounds), (1_000_000, 3)):
        draw = partial(server.call, "POST", f"{MODEL}/plot", gaussian_classes(n_rows, 4, 3).body())
        median = _warm_median(draw, repeats)
        yield Figure(f"Plot with {n_rows:,} rows", median, "ms")


def _redraws(server: Server, rounds: int) -> Iterator[Figure]:
    report.progress("Timing the playground")
    if not (program := shutil.which("chromium")):
        raise BenchmarkError("chromium is not on PATH: run `apt-get install chromium`")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(f"{server.url}/#/playground")
        for dimensions in ("1", "2"):
            page.get_by_label("Dimensions").select_option(dimensions)
            slider = page.get_by_role("slider").first
            _, *times = (slider.evaluate(_MOVE_A_SLIDER) for _ in range(rounds + 1))
            name = f"Playground redraw in Chromium, D = {dimensions}"
            yield Figure(name, statistics.median(times), "ms")


def _predictions(server: Server, small: SmallModel, seconds: float) -> Iterator[Figure]:
    report.progress("Predicting beside plots")
    predict = partial(server.call, "POST", f"{MODEL}/predict", small.predict)
    predict()  # Warm up.

    def repeat(action: Callable[[], object]) -> None:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            action()

    neighbours = {
        "alone": partial(time.sleep, 0.1),
        "beside constant plotting": partial(server.call, "GET", f"{MODEL}/plot"),
    }
    for name, neighbour in neighbours.items():
        with ThreadPoolExecutor(1) as thread:
            busy = thread.submit(repeat, neighbour)
            times = load.paced_latencies(predict, interval=PROBE_INTERVAL_SECONDS, until=busy.done)
            busy.result()
        median, p99 = np.percentile(times, [50, 99]).tolist()
        yield Figure(f"Prediction {name}: median", median, "ms")
        yield Figure(f"Prediction {name}: p99", p99, "ms")


def _warm_median(action: Callable[[], object], rounds: int) -> float:
    action()
    return statistics.median(_milliseconds(action) for _ in range(rounds))


def _milliseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1e3
