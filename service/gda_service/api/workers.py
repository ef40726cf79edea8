"""Where work runs, so that a large request never stalls the small ones.

Threads alone would not do: parsing and writing JSON hold the interpreter lock. Work that would hold
it long at a stretch goes to a helper process, and only the briefest stays on the event loop. One
long job at a time, if it holds the lock in short turns, gets a thread and is spared the copying.
"""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from gda_service.api.spool import LARGEST_IN_MEMORY, Spool
from gda_service.errors import UnavailableError
from gda_service.logs import logger
from gda_service.operations.replies import Rendered
from gda_service.tables.payload import Payload
from gda_service.turns import LONGEST_TURN, TurnTooLongError, take_turns

T = TypeVar("T")
_LONGEST_ON_THE_LOOP = 0.004
_LONGEST_LIGHT_WORK = 0.03
_LONGEST_IN_THE_SHORT_QUEUE = 0.25

_REUSED_BLOCK_BYTES = 31 << 20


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
        self._n_processes = n_processes
        self._processes: ProcessPoolExecutor | None = None
        # Each kind of waiting has its own threads, so that none can starve another. Few may
        # compete with the event loop for the lock.
        self._short = ThreadPoolExecutor(2, "gda-short", take_turns)
        self._long = ThreadPoolExecutor(1, "gda-long", take_turns)
        self._light = ThreadPoolExecutor(8, "gda-light", take_turns)
        self._arithmetic = ThreadPoolExecutor(8, "gda-arithmetic", take_turns)
        self._long_is_taken = False
        self._reads = ThreadPoolExecutor(8, "gda-read")
        self._writes = ThreadPoolExecutor(16, "gda-write")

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
        with ExitStack() as files:
            sent = [await _by_file(argument, files) for argument in arguments]
            result: T = await self._in_process(operation, sent)
        return result

    def _threads_for(self, cost: Cost) -> ThreadPoolExecutor | None:
        held = cost.locked + cost.in_turns
        if held > LONGEST_TURN:
            return None if cost.needs_helper or self._long_is_taken else self._long
        if held > _LONGEST_ON_THE_LOOP and cost.free < _LONGEST_IN_THE_SHORT_QUEUE:
            return self._short
        return self._light if sum(cost) < _LONGEST_LIGHT_WORK else self._arithmetic

    async def read(self, query: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._reads, query, *arguments)

    async def write(self, change: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writes, change, *arguments)

    def close(self) -> None:
        """Let writes that have begun finish; the rest has no one left to answer."""
        self._writes.shutdown(cancel_futures=True)
        for threads in (self._short, self._long, self._light, self._arithmetic, self._reads):
            threads.shutdown(wait=False, cancel_futures=True)
        if self._processes:
            for child in multiprocessing.active_children():
                child.terminate()
            self._processes.shutdown(cancel_futures=True)
            # The server ends by its signal, with no exit handlers to release the pool's semaphores.
            self._processes = None
            gc.collect()

    async def _in_process(self, operation: Callable[..., Any], arguments: list[object]) -> Any:
        try:
            future = self._pool().submit(_run_in_helper, operation, *arguments)
        except BrokenProcessPool:
            # A helper died while idle, which is no fault of this request.
            self._processes = None
            future = self._pool().submit(_run_in_helper, operation, *arguments)
        try:
            return await asyncio.wrap_future(future)
        except BrokenProcessPool:
            logger.error("A helper process died")
            raise UnavailableError(
                "helper_died",
                "The process that was handling this request died, perhaps for want of memory. "
                "Nothing was stored. Try again, or send fewer rows at once.",
            ) from None

    def _pool(self) -> ProcessPoolExecutor:
        if self._processes is None:
            # Forking would copy other threads' locks, and the database's connections.
            context = multiprocessing.get_context("spawn")
            self._processes = ProcessPoolExecutor(self._n_processes, context, _start_helper)
        return self._processes


async def _by_file(argument: object, files: ExitStack) -> object:
    """The server would hold the lock while it pickled a large body, so that goes as a file."""
    if not isinstance(argument, Payload):
        return argument
    if argument.arrival:
        await asyncio.to_thread(argument.arrival.wait_for, argument.size)
    if argument.is_spooled or argument.size <= LARGEST_IN_MEMORY:
        return argument
    spool = Spool()
    files.callback(spool.discard)
    await asyncio.to_thread(spool.write, argument.read())
    return replace(argument, content=spool.finish())


def tune_memory() -> None:
    """For a process that has finished starting, and will now parse large bodies."""
    # Otherwise every few hundred rows start a collection, and full ones walk through all that was
    # imported.
    gc.freeze()
    gc.set_threshold(100_000)
    # Once glibc has freed one block this large, it keeps smaller ones for reuse. Otherwise each
    # large request maps its buffers afresh, and pays for a page fault every 4 KiB.
    bytes(_REUSED_BLOCK_BYTES)


def _start_helper() -> None:
    tune_memory()
    # Where they share a core, the small requests go first.
    os.nice(5)
    # Ctrl-C reaches the whole process group, and the server decides when work stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_helper(operation: Callable[..., object], *arguments: object) -> object:
    result = operation(*arguments)
    if not (isinstance(result, Rendered) and isinstance(result.body, bytes)):
        return result
    # The server would hold the lock while it unpickled a large reply.
    spool = Spool()
    spool.write(result.body)
    return result._replace(body=spool.finish())
