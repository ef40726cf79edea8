"""Read a file of known length while it is still arriving."""

import io
import threading
from pathlib import Path
from typing import Any


class Arrival:
    """How much of the file is there. One thread reports that, and any others may wait for it."""

    def __init__(self, path: Path, length: int) -> None:
        self._path, self._length = path, length
        self._size = 0
        self._failure: Exception | None = None
        self._changed = threading.Condition()

    def reach(self, size: int) -> None:
        with self._changed:
            self._size = size
            self._changed.notify_all()

    def fail(self, error: Exception) -> None:
        """No more will come. Readers get the error, so none can take a part for the whole."""
        with self._changed:
            self._failure = error
            self._changed.notify_all()

    def wait_for(self, size: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._failure or self._size >= min(size, self._length))
            if self._failure:
                raise self._failure

    def open(self) -> io.BufferedReader:
        self.wait_for(1)
        return io.BufferedReader(_Follower(self._path.open("rb", buffering=0), self))


class _Follower(io.RawIOBase):
    def __init__(self, file: io.FileIO, arrival: Arrival) -> None:
        self._file, self._arrival = file, arrival

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._arrival.wait_for(self._file.tell() + len(buffer))
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()
