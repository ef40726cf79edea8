"""A bound on the memory of the requests in flight, and each request's budget within it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from gda_service.budget import Budget
from gda_service.errors import UnavailableError
from gda_service.settings import MIB, Limits

# Less than these is not counted, so that small requests are never refused. Many bodies can wait at
# once, but only a few dozen jobs can be under way.
LIGHT_BODY_BYTES = MIB // 4
LIGHT_WORK_BYTES = 16 * MIB


class AbandonedError(Exception):
    """Stops a job whose request has ended."""


class Admission:
    def __init__(self, most_bytes: int) -> None:
        self._most, self._in_flight = most_bytes, 0
        self._lock = threading.Lock()

    def resize(self, held: int, wanted: int) -> None:
        """Change one request's share from `held` to `wanted`, or refuse."""
        with self._lock:
            others = self._in_flight - held
            # A request within the other limits must be able to run, if only on its own.
            if wanted > held and others and others + wanted > self._most:
                raise UnavailableError(
                    "overloaded",
                    "The server has as much heavy work as it can hold (GDA_MAX_INFLIGHT_BYTES). "
                    "Try again shortly.",
                )
            self._in_flight = others + wanted


class RequestBudget(Budget):
    """It holds the memory of the request's body, and that of its largest step so far."""

    def __init__(self, limits: Limits, admission: Admission) -> None:
        super().__init__(limits)
        self._admission = admission
        self._body_bytes = self._held = 0
        self._is_closed = False
        self._resumed: threading.Event | None = None  # while it is paused
        self.job: Future[Any] | None = None  # the latest that was given a thread
        self.interrupt: Callable[[], None] | None = None  # ends a job that has no checkpoints

    def pause(self) -> None:
        """Hold the job at its next checkpoint."""
        self._resumed = threading.Event()

    def resume(self) -> None:
        if resumed := self._resumed:
            self._resumed = None
            resumed.set()

    def checkpoint(self) -> None:
        if resumed := self._resumed:
            resumed.wait()
        if self._is_closed:
            raise AbandonedError

    def reserve(self, n_bytes: float) -> None:
        self.checkpoint()
        wanted = self._body_bytes + (int(n_bytes) if n_bytes > LIGHT_WORK_BYTES else 0)
        if wanted > self._held:
            self._hold(wanted)

    def reserve_body(self, size: int, memory: int) -> None:
        """Before any job runs. The amount may fall as well as rise."""
        self._hold(memory)
        self.input_bytes, self._body_bytes = size, memory

    def close(self) -> None:
        """Stop any job that is still running. The memory counts until it has stopped."""
        self._is_closed = True
        self.resume()
        if interrupt := self.interrupt:
            interrupt()
        if self.job:
            self.job.add_done_callback(self._release)
        else:
            self._release()

    def _hold(self, n_bytes: int) -> None:
        self._admission.resize(self._held, n_bytes)
        self._held = n_bytes

    def _release(self, _: object = None) -> None:
        self._hold(0)
        # An error's traceback would otherwise keep the job's arrays in a reference cycle.
        self.job = None
