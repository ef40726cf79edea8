"""One write at a time for each model, with the rest waiting on the event loop.

Waiting in threads, the writes to one blocked model would take them all and block the other models.
"""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

from gda_service.errors import UnavailableError
from gda_service.store.database import UNREACHABLE, unreachable

T = TypeVar("T")


@dataclass
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    n_failures: int = 0  # to reach the database, or to get its lock


class WriteQueues:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(16, "gda-write")
        self._queues: WeakValueDictionary[Hashable, _Queue] = WeakValueDictionary()

    async def run(self, key: Hashable, change: Callable[..., T], *arguments: object) -> T:
        queue = self._queues.setdefault(key, _Queue())
        n_failures = queue.n_failures
        async with queue.lock:
            # If the one ahead gave up on the database, do not wait as long again.
            if queue.n_failures != n_failures:
                raise unreachable()
            try:
                return await asyncio.wrap_future(self._threads.submit(change, *arguments))
            except UnavailableError as error:
                queue.n_failures += error.code == UNREACHABLE
                raise

    def close(self) -> None:
        """Let writes that have begun finish."""
        self._threads.shutdown(cancel_futures=True)
