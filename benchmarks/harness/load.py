"""Putting load on a server, and comparing measurements on a noisy machine."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import BenchmarkError
from benchmarks.harness.servers import JSON, Server

_SCRIPT = Path(__file__).with_name("wrk.lua")


@dataclass(frozen=True)
class Load:
    """What one run of wrk saw. Every reply was a 200."""

    replies: int
    per_second: float
    median_ms: float


def require_wrk() -> str:
    """The path of wrk. Suites ask first, so as to fail before any slow set-up."""
    if path := shutil.which("wrk"):
        return path
    raise BenchmarkError("wrk is not installed: run `apt-get install wrk` or `brew install wrk`")


def wrk(
    server: Server,
    path: str,
    body: bytes,
    *,
    connections: int,
    seconds: int,
    content_type: str = JSON,
    headers: Mapping[str, str] | None = None,
) -> Load:
    """POST `body` as fast as the server answers. Anything but a 200 voids the run."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(body)
        file.flush()
        command = [require_wrk(), "--threads=1", f"--connections={connections}"]
        command += [f"--duration={seconds}s", "--timeout=30s", f"--script={_SCRIPT}"]
        command += [server.url + path, "--", file.name, content_type]
        command += [text for header in (headers or {}).items() for text in header]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode or run.stderr:
        raise BenchmarkError(f"wrk failed on {path}: {run.stderr or run.stdout}")
    seen = json.loads(run.stdout.splitlines()[-1])
    if seen["not_200"] or seen["lost"] or not seen["replies"]:
        raise BenchmarkError(
            f"POST {path}: {seen['not_200']} of {seen['replies']} replies were not 200, "
            f"and {seen['lost']} requests got none"
        )
    # wrk abandons its last requests. Queue behind them, as the next server needs this core.
    server.call("GET", server.ready_path)
    time.sleep(0.2)
    return Load(
        replies=seen["replies"],
        per_second=seen["replies"] / seen["duration_us"] * 1e6,
        median_ms=seen["median_us"] / 1e3,
    )


def paced_latencies(
    action: Callable[[], object], *, interval: float, until: Callable[[], bool]
) -> list[float]:
    """Milliseconds from when each call was due, one every `interval` seconds, to its end.

    Timing from when it was sent would count a long stall as one slow call among many quick
    ones, and hide it from the 99th percentile.
    """
    latencies = []
    due = time.perf_counter()
    # Calls that fell due during a stall are still owed when the work has ended.
    end = float("inf")
    while due < end:
        time.sleep(max(0.0, due - time.perf_counter()))
        action()
        now = time.perf_counter()
        latencies.append((now - due) * 1e3)
        due += interval
        if until():
            end = min(end, now)
    return latencies


def interleaved_medians(
    measures: Mapping[str, Callable[[], float]], rounds: int
) -> dict[str, float]:
    """Each measure's median. They take turns, so that a slow spell falls on all alike."""
    names = list(measures)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(measures[name]())
    return {name: statistics.median(values) for name, values in samples.items()}
