"""A psycopg connection that gives up on a server which has gone silent.

No setting of libpq's does that: the kernel of a frozen server still acknowledges every packet.
"""

import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.abc import PQGen


class WatchedConnection(psycopg.Connection[Any]):
    gives_up: Callable[[float], bool]  # after so many seconds of silence

    def wait[T](self, gen: PQGen[T], *arguments: Any, **named: Any) -> T:
        return super().wait(self._watched(gen), *arguments, **named)

    def _watched[T](self, operation: PQGen[T]) -> PQGen[T]:
        """psycopg resumes this when the socket is ready, and ten times a second when it is not."""
        try:
            wanted, last_heard = next(operation), time.monotonic()
            while True:
                if ready := (yield wanted):
                    last_heard = time.monotonic()
                elif self.gives_up(time.monotonic() - last_heard):
                    self.pgconn.finish()
                    raise psycopg.errors.ConnectionTimeout("the server did not answer in time")
                wanted = operation.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result
