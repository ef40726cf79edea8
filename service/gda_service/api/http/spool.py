"""Temporary files for bodies and replies that are too large to pass around in memory."""

import fcntl
import io
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from gda_service.settings import MIB
from gda_service.store.database import storage_full

_LARGEST_IN_MEMORY = 10 * MIB
_PREFIX = "gda-body-"


class Spool:
    """Collects bytes in memory and, once there are many, in a private file."""

    def __init__(self, check_size: Callable[[int], None]) -> None:
        self.size = 0
        self._check_size = check_size
        self._memory = io.BytesIO()
        self._file: IO[bytes] | None = None

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._check_size(self.size)
        if self._file is None and self.size <= _LARGEST_IN_MEMORY:
            self._memory.write(chunk)
            return
        with _needing_room():
            file = self._opened()
            file.write(chunk)
            file.flush()

    def finish(self) -> bytes | Path:
        """All that was written. A file lasts until `discard` is called."""
        return self._memory.getvalue() if self._file is None else Path(self._file.name)

    def discard(self) -> None:
        if self._file is not None:
            Path(self._file.name).unlink(missing_ok=True)
            # Closing is what frees its space, and for a gigabyte that would stall the event loop.
            threading.Thread(target=_close, args=[self._file], daemon=True).start()

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.NamedTemporaryFile(prefix=_PREFIX, dir=_folder(), delete=False)  # noqa: SIM115
            # The lock ends with this process, however that ends. Some file systems have none.
            with suppress(OSError):
                fcntl.flock(self._file, fcntl.LOCK_EX)
            self._file.write(self._memory.getvalue())
            self._memory.close()
        return self._file


def reply_file(pieces: list[bytes]) -> IO[bytes]:
    """It has no name, so nothing is left once it is closed or dropped."""
    with _needing_room(), ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile(dir=_folder()))
        file.writelines(pieces)
        file.seek(0)
        on_failure.pop_all()
    return file


def remove_abandoned() -> None:
    """Delete the bodies that a killed server left. A file in use is either empty or locked."""
    try:
        folder = Path(tempfile.gettempdir())
    except FileNotFoundError:  # No temporary folder is writable, but the server can start.
        return
    for path in folder.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if stat.S_ISREG((status := path.lstat()).st_mode) and status.st_size:
                with path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()


def was_cleaned_away(error: Exception) -> bool:
    """Whether something that cleans the temporary folder took a file that was in use."""
    return isinstance(error, FileNotFoundError) and _PREFIX in str(error)


def _folder() -> Path:
    # A cleaner may have removed the folder itself.
    (folder := Path(tempfile.gettempdir())).mkdir(0o700, parents=True, exist_ok=True)
    return folder


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):
        file.close()


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise storage_full() from error
