"""Overlap the stages of reading a large file."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# Each item in hand takes memory, and Polars spreads any one over the cores by itself.
_AT_ONCE = 2


def read_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """The same items, none of which may be None; each is made while the last is being used."""
    with _threads(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, with the next few results being worked out in other threads."""
    with _threads(_AT_ONCE) as threads:
        yield from threads.map(function, items, buffersize=_AT_ONCE)


@contextmanager
def _threads(number: int) -> Iterator[ThreadPoolExecutor]:
    threads = ThreadPoolExecutor(number, "gda-ahead")
    try:
        yield threads
    finally:
        # After an error, the event loop may be the one to drop the generator, and must not wait.
        threads.shutdown(wait=False, cancel_futures=True)
