"""Timing work in this process, on one core and one BLAS thread, as the servers have."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from benchmarks.harness import load, machine

_SHORTEST_ROUND_SECONDS = 0.05


@contextmanager
def one_core() -> Iterator[None]:
    with machine.pinned(machine.SERVER_CORE), threadpool_limits(1):
        yield


def seconds(action: Callable[[], object]) -> float:
    """For one call. A quick action is repeated until the clock can tell."""
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SHORTEST_ROUND_SECONDS or not calls:
        action()
        calls += 1
    return elapsed / calls


def race(actions: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each action's median seconds, taking turns, after a call each to warm up."""
    for action in actions.values():
        action()
    timers = {name: lambda action=action: seconds(action) for name, action in actions.items()}
    return load.interleaved_medians(timers, rounds)
