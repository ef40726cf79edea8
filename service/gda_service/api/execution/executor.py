"""Runs jobs, database reads and database writes, each kind behind a bounded queue of its own.

Requests wait on the event loop, never in a thread. One that is cancelled simply leaves its queue.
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
from gda_service.errors import UnavailableError
from gda_service.settings import Settings
from gda_service.store.database import UNREACHABLE, unreachable
from gda_service.store.publisher import OvertakenError

# Few threads may compete with the event loop for the GIL. Those of the database mostly wait.
_JOB_THREADS, _READ_THREADS, _WRITE_THREADS = 4, 8, 16
# Longer than a write can wait for the database.
_LONGEST_CLOSING_SECONDS = 120


class _Queue:
    """A semaphore that refuses once too many are waiting for it."""

    def __init__(self, width: int, most_waiting: int) -> None:
        self._semaphore, self._room = asyncio.Semaphore(width), most_waiting
        self.n_failures = 0  # to reach the database, or to get its lock

    async def __aenter__(self) -> None:
        if self._room == 0:
            raise UnavailableError(
                "overloaded",
                "The server has too many requests like this one waiting (GDA_MAX_QUEUED_JOBS). "
                "Try again shortly.",
            )
        self._room -= 1
        try:
            await self._semaphore.acquire()
        finally:
            self._room += 1

    async def __aexit__(self, *_: object) -> None:
        self._semaphore.release()


class _Pool(_Queue):
    def __init__(self, name: str, n_threads: int, most_waiting: int) -> None:
        super().__init__(n_threads, most_waiting)
        self.threads = ThreadPoolExecutor(n_threads, f"gda-{name}")


class Executor:
    def __init__(self, settings: Settings) -> None:
        most = self._most_waiting = settings.max_queued_jobs
        self._jobs = {
            Place.SHORT: _Pool("short", _JOB_THREADS, most),
            Place.LONG: _Pool("long", _JOB_THREADS, most),
            Place.PROCESS: _Pool("process", settings.helper_processes, most),
        }
        self._reads = _Pool("read", _READ_THREADS, most)
        self._writes = _Pool("write", _WRITE_THREADS, most)
        self._processes = ProcessPool()
        self._queues: WeakValueDictionary[Hashable, _Queue] = WeakValueDictionary()
        self._requests: WeakSet[asyncio.Task[Any]] = WeakSet()

    async def run[T](
        self,
        place: Place,
        job: Callable[..., T],
        arguments: tuple[object, ...],
        budget: RequestBudget,
    ) -> T:
        """Call `job(*arguments, budget)`. Closing the budget stops it."""
        self._this_request()
        async with (pool := self._jobs[place]):
            if place is Place.PROCESS:
                budget.job = pool.threads.submit(self._processes.run, job, arguments, budget)
            else:
                budget.job = pool.threads.submit(job, *arguments, budget)
            result: T = await asyncio.wrap_future(budget.job)
        return result

    async def read[T](self, query: Callable[..., T], *arguments: object) -> T:
        async with self._reads:
            return await asyncio.wrap_future(self._reads.threads.submit(query, *arguments))

    async def write[T](self, name: str, transaction: Callable[..., T], *arguments: object) -> T:
        """Once it has begun it is not cancelled, so that the reply says what really happened."""
        request = self._this_request()
        # Otherwise the writes to one locked model would take every thread.
        async with self.one_at_a_time(("write", name)), self._writes:
            future = asyncio.wrap_future(self._writes.threads.submit(transaction, *arguments))
            while not future.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([future])
            # A cancelled request must not go on to build its version again.
            if request.cancelling() and isinstance(future.exception(), OvertakenError):
                raise asyncio.CancelledError
            return future.result()

    @asynccontextmanager
    async def one_at_a_time(self, key: Hashable, *, is_bounded: bool = True) -> AsyncIterator[None]:
        """Among those that give the same key."""
        queue = self._queues.setdefault(
            key, _Queue(1, self._most_waiting if is_bounded else sys.maxsize)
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
        for pool in (*self._jobs.values(), self._reads, self._writes):
            pool.threads.shutdown(wait=False, cancel_futures=True)
        self._processes.close()

    def _this_request(self) -> asyncio.Task[Any]:
        request = asyncio.current_task()
        assert request is not None
        self._requests.add(request)
        return request
