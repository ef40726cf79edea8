"""Temporary files for bodies and replies that are too large to pass around in memory."""

import errno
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
        self._parts: list[bytes] = []
        self._file: IO[bytes] | None = None

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.check_size(self.size)
        self._parts.append(chunk)
        if self.size > LARGEST_IN_MEMORY:
            with self._discarded_on_failure():
                self._file = self._file or tempfile.NamedTemporaryFile(prefix="gda-", delete=False)  # noqa: SIM115
                self._file.writelines(self._parts)
            self._parts.clear()

    def finish(self) -> bytes | Path:
        """All that was written. A file lasts until it is unlinked, or `discard` is called."""
        if self._file is None:
            # The decoding thread finishes first; the event loop's call must not copy it all again.
            self._parts = [b"".join(self._parts)]
            return self._parts[0]
        with self._discarded_on_failure():
            self._file.close()
        return Path(self._file.name)

    def discard(self) -> None:
        if self._file is not None:
            Path(self._file.name).unlink(missing_ok=True)
            with suppress(OSError):
                self._file.close()

    @contextmanager
    def _discarded_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.discard()
            raise storage_full() if error.errno in _NO_ROOM else error from None
