"""Helper processes, each started when first needed. One that dies loses only its own job.

A thread streams the pickled job to its helper and waits for the result. So a large body or model
never holds the GIL for long, as it would if a pool made one string of it first.
"""

import atexit
import logging.config
import multiprocessing
import os
import pickle
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from io import BufferedRWPair
from typing import Any

from gda_service.api.execution.admission import LIGHT_WORK_BYTES, RequestBudget
from gda_service.api.execution.process_setup import tune_memory, when_parent_exits
from gda_service.budget import Budget
from gda_service.errors import GdaError, UnavailableError
from gda_service.logs import logger, logging_config


class ProcessPool:
    """There are as many helpers as there are threads that call `run` at once."""

    def __init__(self) -> None:
        self._idle: list[_Helper] = []

    def run[T](
        self, job: Callable[..., T], arguments: tuple[object, ...], budget: RequestBudget
    ) -> T:
        helper = self._take()
        budget.interrupt = helper.process.kill
        try:
            budget.checkpoint()
            outcome = helper.run(job, arguments, budget)
            budget.interrupt = None
            budget.checkpoint()  # It may have been killed just as it answered.
        except BaseException as error:
            budget.interrupt = None
            helper.close()
            budget.checkpoint()
            if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                raise
            logger.error("A helper process died")
            raise UnavailableError(
                "helper_died",
                "The process that was handling this request died, perhaps for want of memory. "
                "Nothing was stored. Try again, or send fewer rows at once.",
            ) from None
        self._idle.append(helper)
        if isinstance(outcome, Exception):
            raise outcome
        result: T = outcome
        return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> _Helper:
        with suppress(IndexError):
            while not (helper := self._idle.pop()).process.is_alive():
                helper.close()
            return helper
        return _Helper()


class _Helper:
    def __init__(self) -> None:
        # Ctrl-C and systemd signal every process, but the server decides when work stops. The
        # helper inherits this thread's mask, which protects it from its very start.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # Forking would copy other threads' locks, and the database's connections.
            spawn = multiprocessing.get_context("spawn")
            self.process = spawn.Process(target=_serve, args=[theirs], daemon=True)
            self.process.start()
            self._stream = ours.makefile("rwb")
        # At exit, multiprocessing would send SIGTERM and then wait for ever.
        atexit.register(self.process.kill)

    def run(self, job: Callable[..., Any], arguments: tuple[object, ...], budget: Budget) -> Any:
        """The job's result, or its exception. Meanwhile it may ask for memory."""
        _send(self._stream, (job, arguments, budget.limits, budget.input_bytes, budget.operations))
        while not isinstance(message := pickle.load(self._stream), tuple):
            try:
                budget.reserve(message)
                _send(self._stream, None)
            except GdaError as refusal:
                _send(self._stream, refusal)
        outcome, budget.operations = message
        return outcome

    def close(self) -> None:
        atexit.unregister(self.process.kill)
        self.process.kill()
        self.process.join()
        with suppress(OSError):
            self._stream.close()


class _HelperBudget(Budget):
    """Asks the server before it uses more memory."""

    stream: BufferedRWPair
    _granted: float = LIGHT_WORK_BYTES

    def reserve(self, n_bytes: float) -> None:
        if n_bytes > self._granted:
            _send(self.stream, n_bytes)
            if refusal := pickle.load(self.stream):
                raise refusal
            self._granted = n_bytes


def _serve(connection: socket.socket) -> None:
    tune_memory()
    logging.config.dictConfig(logging_config("error"))
    logging.captureWarnings(True)
    # Where they share a core, the server's small requests go first.
    os.nice(5)
    when_parent_exits(lambda: os._exit(1))
    stream = connection.makefile("rwb")
    with suppress(EOFError, ConnectionError):
        while True:
            _run_job(stream)


def _run_job(stream: BufferedRWPair) -> None:
    job, arguments, limits, input_bytes, operations = pickle.load(stream)
    budget = _HelperBudget(limits)
    budget.stream, budget.input_bytes, budget.operations = stream, input_bytes, operations
    try:
        _send(stream, (job(*arguments, budget), budget.operations))
    except Exception as error:
        if not isinstance(error, GdaError):
            logger.error("Unexpected error in a helper process", exc_info=error)
        _send(stream, (error, budget.operations))


def _send(stream: BufferedRWPair, message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()
