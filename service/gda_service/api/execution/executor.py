"""Where work runs, so that a large request never stalls the small ones.

Threads alone would not do: parsing and writing JSON hold the interpreter lock. Work that would hold
it long at a stretch goes to a helper process, and only the briefest stays on the event loop. One
long job at a time, if it holds the lock in short turns, gets a thread and is spared the copying.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TypeVar

from gda_service.api.execution.process_pool import Helpers
from gda_service.api.execution.write_queue import WriteQueues
from gda_service.turns import LONGEST_TURN, TurnTooLongError, take_turns

T = TypeVar("T")
_LONGEST_ON_THE_LOOP = 0.004
_LONGEST_LIGHT_WORK = 0.03
_LONGEST_IN_THE_SHORT_QUEUE = 0.25


class Cost(NamedTuple):
    """Rough seconds of work."""

    locked: float  # holding the interpreter lock at a stretch
    free: float = 0.0  # in NumPy's products, which release it
    in_turns: float = 0.0  # holding it a millisecond or so at a time

    @property
    def is_brief(self) -> bool:
        return sum(self) < _LONGEST_ON_THE_LOOP

    @property
    def needs_helper(self) -> bool:
        return self.locked > LONGEST_TURN

    def off_the_loop(self) -> "Cost":
        return self._replace(free=max(self.free, _LONGEST_ON_THE_LOOP))


class Workers:
    def __init__(self, n_processes: int) -> None:
        self._helpers = Helpers(n_processes)
        # Each kind of waiting has its own threads, so that none can starve another. Few may
        # compete with the event loop for the lock.
        self._short = ThreadPoolExecutor(2, "gda-short", take_turns)
        self._long = ThreadPoolExecutor(1, "gda-long", take_turns)
        self._light = ThreadPoolExecutor(8, "gda-light", take_turns)
        self._arithmetic = ThreadPoolExecutor(8, "gda-arithmetic", take_turns)
        self._long_is_taken = False
        self._reads = ThreadPoolExecutor(8, "gda-read")
        self._writes = WriteQueues()

    async def compute(self, cost: Cost, operation: Callable[..., T], *arguments: object) -> T:
        if cost.is_brief:
            return operation(*arguments)
        if threads := self._threads_for(cost):
            self._long_is_taken |= threads is self._long
            try:
                with suppress(TurnTooLongError):
                    loop = asyncio.get_running_loop()
                    return await loop.run_in_executor(threads, operation, *arguments)
            finally:
                self._long_is_taken &= threads is not self._long
        return await self._helpers.run(operation, *arguments)

    def _threads_for(self, cost: Cost) -> ThreadPoolExecutor | None:
        held = cost.locked + cost.in_turns
        if held > LONGEST_TURN:
            return None if cost.needs_helper or self._long_is_taken else self._long
        if held > _LONGEST_ON_THE_LOOP and cost.free < _LONGEST_IN_THE_SHORT_QUEUE:
            return self._short
        return self._light if sum(cost) < _LONGEST_LIGHT_WORK else self._arithmetic

    async def read(self, query: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self.start_reading(query, *arguments))

    def start_reading(self, query: Callable[..., T], *arguments: object) -> Future[T]:
        return self._reads.submit(query, *arguments)

    async def write(self, name: str, change: Callable[..., T], *arguments: object) -> T:
        """Add a version to a model."""
        return await self._writes.run((name, "versions"), change, *arguments)

    async def repoint(self, name: str, change: Callable[..., T], *arguments: object) -> T:
        """Move an alias or delete. A rollback must not wait for a version that is being built."""
        return await self._writes.run((name, "pointers"), change, *arguments)

    def close(self) -> None:
        """Let writes that have begun finish; the rest has no one left to answer."""
        self._writes.close()
        for threads in (self._short, self._long, self._light, self._arithmetic, self._reads):
            threads.shutdown(wait=False, cancel_futures=True)
        self._helpers.close()
