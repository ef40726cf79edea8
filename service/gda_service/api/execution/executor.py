"""Runs jobs, database reads and database writes, each kind behind a bounded queue of its own.

Jobs in threads share the cores as in a multilevel feedback queue. A new job gets one time slice at
once. If it needs more, it joins the long jobs, which take slices in rotation and pause at their
next checkpoint in between. So no estimate is needed to keep short jobs from waiting for long ones.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from gda_service.api.execution.admission import RequestBudget
from gda_service.api.execution.placement import Place
from gda_service.api.execution.process_pool import ProcessPool
from gda_service.budget import Budget
from gda_service.errors import UnavailableError
from gda_service.settings import Settings
from gda_service.store.database import UNREACHABLE, unreachable

# Few jobs may compete with the event loop for the GIL. The database's threads mostly wait.
_RUNNING_JOBS, _READ_THREADS, _WRITE_THREADS = 4, 8, 16
_SLICE_SECONDS = 0.25
_MOST_LONG_JOBS = 64
# Longer than a write can wait for the database.
_LONGEST_CLOSING_SECONDS = 120


class _Queue:
    """A semaphore that refuses once too many are waiting for it."""

    def __init__(self, width: int, most_waiting: int) -> None:
        self._semaphore, self._room = asyncio.Semaphore(width), most_waiting

    async def __aenter__(self) -> None:
        if self._room == 0:
            raise _overloaded("requests like this one waiting (GDA_MAX_QUEUED_JOBS)")
        self._room -= 1
        try:
            await self._semaphore.acquire()
        finally:
            self._room += 1

    async def __aexit__(self, *_: object) -> None:
        self._semaphore.release()


class _Lock(_Queue):
    n_failures = 0  # of its holders to reach the database


class _Pool(_Queue):
    def __init__(self, name: str, n_threads: int, most_waiting: int) -> None:
        super().__init__(n_threads, most_waiting)
        self.threads = ThreadPoolExecutor(n_threads, f"gda-{name}")


class Executor:
    def __init__(self, settings: Settings) -> None:
        most = self._most_waiting = settings.max_queued_jobs
        self._new_jobs, self._long_jobs = (
            _Queue(_RUNNING_JOBS, most),
            asyncio.Semaphore(_RUNNING_JOBS),
        )
        self._n_long_jobs = 0
        # Paused jobs keep their threads, and so do abandoned ones until their next checkpoint.
        self._job_threads = ThreadPoolExecutor(2 * _MOST_LONG_JOBS, "gda-job")
        self._helpers = _Pool("helper", settings.helper_processes, most)
        self._reads = _Pool("read", _READ_THREADS, most)
        self._writes = _Pool("write", _WRITE_THREADS, most)
        self._processes = ProcessPool()
        self._queues: WeakValueDictionary[Hashable, _Lock] = WeakValueDictionary()
        self._requests: WeakSet[asyncio.Task[Any]] = WeakSet()

    async def run[*Ts, T](
        self,
        place: Place,
        job: Callable[[*Ts, Budget], T],
        arguments: tuple[*Ts],
        budget: RequestBudget,
    ) -> T:
        """Call `job(*arguments, budget)` in a thread or a process. Closing the budget stops it."""
        self._track_request()
        if place is Place.PROCESS:
            async with self._helpers:
                budget.job = self._helpers.threads.submit(
                    self._processes.run, job, arguments, budget
                )
                result: T = await asyncio.wrap_future(budget.job)
            return result
        async with self._new_jobs:
            budget.job = self._job_threads.submit(job, *arguments, budget)
            future: asyncio.Future[T] = asyncio.wrap_future(budget.job)
            # Nobody will ask for the error of a job that is abandoned.
            future.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([future], timeout=_SLICE_SECONDS)
        if not future.done():
            await self._finish_in_slices(future, budget)
        return future.result()

    async def _finish_in_slices(self, future: asyncio.Future[Any], budget: RequestBudget) -> None:
        if self._n_long_jobs == _MOST_LONG_JOBS:
            raise _overloaded("long jobs running")
        self._n_long_jobs += 1
        try:
            while not future.done():
                budget.pause()
                async with self._long_jobs:
                    budget.resume()
                    await asyncio.wait([future], timeout=_SLICE_SECONDS)
        finally:
            self._n_long_jobs -= 1

    async def read[T](self, query: Callable[..., T], *arguments: object) -> T:
        async with self._reads:
            return await asyncio.wrap_future(self._reads.threads.submit(query, *arguments))

    async def write[T](self, name: str, transaction: Callable[..., T], *arguments: object) -> T:
        """Once it has begun it is not cancelled, so that the reply says what really happened."""
        self._track_request()
        # Otherwise the writes to one locked model would take every thread.
        async with self.one_at_a_time(("write", name)), self._writes:
            future = asyncio.wrap_future(self._writes.threads.submit(transaction, *arguments))
            while not future.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([future])
            return future.result()

    @asynccontextmanager
    async def one_at_a_time(self, key: Hashable, *, is_bounded: bool = True) -> AsyncIterator[None]:
        """Among those that give the same key."""
        queue = self._queues.setdefault(
            key, _Lock(1, self._most_waiting if is_bounded else sys.maxsize)
        )
        n_failures = queue.n_failures
        async with queue:
            # If the one ahead gave up on the database, do not wait as long again.
            if queue.n_failures != n_failures:
                raise unreachable()
            try:
                yield
            except UnavailableError as error:
                queue.n_failures += error.code == UNREACHABLE
                raise

    async def close(self) -> None:
        """The server has cancelled any requests that are left. Let them send their replies."""
        if left := [request for request in self._requests if not request.done()]:
            await asyncio.wait(left, timeout=_LONGEST_CLOSING_SECONDS)
        for threads in (
            self._job_threads,
            *(p.threads for p in (self._helpers, self._reads, self._writes)),
        ):
            threads.shutdown(wait=False, cancel_futures=True)
        self._processes.close()

    def _track_request(self) -> None:
        """So that `close` waits for its reply."""
        if request := asyncio.current_task():
            self._requests.add(request)


def _overloaded(what: str) -> UnavailableError:
    return UnavailableError("overloaded", f"The server has too many {what}. Try again shortly.")
