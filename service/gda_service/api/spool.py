"""Temporary files for bodies and replies that are too large to pass around in memory."""

import errno
import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gda_service.settings import MIB
from gda_service.store.database import storage_full

LARGEST_IN_MEMORY = 10 * MIB
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Spool:
    """Collects bytes in memory and, once there are many, in a private file."""

    def __init__(self, check_size: Callable[[int], None] = lambda size: None) -> None:
        self.size = 0
        self.check_size = check_size
        self._memory = io.BytesIO()
        self._file: IO[bytes] | None = None

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.check_size(self.size)
        if self._file is None and self.size <= LARGEST_IN_MEMORY:
            self._memory.write(chunk)
            return
        with self._discarded_on_failure():
            file = self._opened()
            file.write(chunk)
            file.flush()

    def path(self) -> Path:
        """Of the file, which from now on has all that is written, however little."""
        with self._discarded_on_failure():
            return Path(self._opened().name)

    def finish(self) -> bytes | Path:
        """All that was written. A file lasts until it is unlinked, or `discard` is called."""
        if self._file is None:
            return self._memory.getvalue()
        with self._discarded_on_failure():
            self._file.close()
        return self.path()

    def discard(self) -> None:
        if self._file is not None:
            Path(self._file.name).unlink(missing_ok=True)
            with suppress(OSError):
                self._file.close()

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.NamedTemporaryFile(prefix="gda-", delete=False)  # noqa: SIM115
            self._file.write(self._memory.getvalue())
            self._memory.close()
        return self._file

    @contextmanager
    def _discarded_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.discard()
            raise storage_full() if error.errno in _NO_ROOM else error from None
