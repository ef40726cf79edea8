"""What the server's workers and its helper processes both do as they start."""

import ctypes
import gc
import multiprocessing
import platform
import threading
from collections.abc import Callable

from gda_service.settings import MIB

# From glibc's malloc.h.
_M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -2, -3, -8
_LARGEST_THRESHOLD = 32 * MIB
_KEPT_FOR_REUSE = 128 * MIB


def tune_memory() -> None:
    """For a process that has finished starting."""
    # Otherwise every few hundred rows start a collection, and full ones walk through all that was
    # imported.
    gc.freeze()
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        # Keep freed buffers for the next request, which would pay a page fault for every 4 KiB.
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_THRESHOLD)
        mallopt(_M_TOP_PAD, _KEPT_FOR_REUSE)
        # In one heap, though: with one for each thread, every large file left more memory behind.
        mallopt(_M_ARENA_MAX, 1)


def when_parent_exits(action: Callable[[], object]) -> None:
    """A child process outlives a parent that is killed, unless it watches for that."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            action()

    threading.Thread(target=watch, daemon=True).start()
