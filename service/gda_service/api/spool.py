"""Temporary files for bodies and replies that are too large to pass around in memory."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gda_service.store.database import storage_full

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """A private file that outlives the block only if the block succeeds."""
    path = None
    try:
        with tempfile.NamedTemporaryFile(prefix="gda-", delete=False) as file:
            path = Path(file.name)
            yield file
    except BaseException as error:
        if path:
            path.unlink()
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise storage_full() from error
        raise
