"""Processes, started when first needed, for work that would stall the server."""

import asyncio
import gc
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from gda_service.api.execution.process_setup import tune_memory
from gda_service.api.http.json_encoding import Rendered, pieces_of, size_of
from gda_service.api.http.spool import LARGEST_IN_MEMORY, Spool, reply_file
from gda_service.api.orphans import when_parent_exits
from gda_service.errors import UnavailableError
from gda_service.logs import logger
from gda_service.tables.payload import Payload

T = TypeVar("T")


class Helpers:
    def __init__(self, n_processes: int) -> None:
        self._n_processes = n_processes
        self._processes: ProcessPoolExecutor | None = None

    async def run(self, operation: Callable[..., T], *arguments: object) -> T:
        with ExitStack() as files:
            sent = [await _by_file(argument, files) for argument in arguments]
            result: T = await self._in_process(operation, sent)
        return result

    def close(self) -> None:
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
    if argument.is_spooled or argument.size <= LARGEST_IN_MEMORY:
        return argument
    spool = Spool()
    files.callback(spool.discard)
    await asyncio.to_thread(spool.write, argument.read())
    return replace(argument, content=spool.finish())


def _start_helper() -> None:
    tune_memory()
    # Where they share a core, the small requests go first.
    os.nice(5)
    # Ctrl-C reaches the whole process group, and the server decides when work stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    when_parent_exits(lambda: os._exit(1))


def _run_in_helper(operation: Callable[..., object], *arguments: object) -> object:
    result = operation(*arguments)
    # The server would hold the lock while it unpickled a large reply.
    match result:
        case Rendered(bytes() | list() as body) if size_of(body) > LARGEST_IN_MEMORY:
            return result._replace(body=reply_file(pieces_of(body)))
    return result
