"""What the store needs of a back end, beyond the statements that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from gda_service.errors import UnavailableError
from gda_service.logs import logger

STORAGE_FULL, UNREACHABLE = "storage_full", "database_unavailable"
_TRANSIENT_ERRORS = sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError


class Database(ABC):
    engine: sa.Engine
    reachable = True  # While it is not, cached models answer without being checked.

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._available(), self._connect() as connection:
            yield connection

    @contextmanager
    def writing(self, *, grows: bool = True) -> Iterator[sa.Connection]:
        """A transaction, which is on disk when the block ends."""
        with self._available(), self._begin(grows) as connection:
            yield connection

    @abstractmethod
    def generation(self) -> Hashable:
        """A value that changes when anyone writes. Every request asks, so it never waits."""

    @abstractmethod
    def size(self) -> int:
        """The bytes that the store takes up."""

    @abstractmethod
    def is_healthy(self) -> bool:
        """Whether every kind of request should succeed, as far as is known without a query."""

    def is_worth_waiting_for(self, name: str) -> bool:
        """After a `LockedError`: whether the holder of the model's lock is making progress."""
        return False

    def release_reserve(self) -> None:  # noqa: B027
        """Give up any disk space that was kept for the writes which do not grow the store."""

    def close(self) -> None:
        self.engine.dispose()

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        return self.engine.connect()

    @abstractmethod
    def _begin(self, grows: bool) -> AbstractContextManager[sa.Connection]: ...

    @abstractmethod
    def _explained(self, error: BaseException | None) -> UnavailableError | None:
        """What to tell a caller about the driver's error, if it has a known cause."""

    @contextmanager
    def _available(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            explained = self._explained(cause)
            if explained is None and not isinstance(error, _TRANSIENT_ERRORS):
                raise
            logger.error("The database failed", extra={"fields": {"cause": str(cause or error)}})
            raise explained or unreachable() from error


def storage_full() -> UnavailableError:
    return UnavailableError(
        STORAGE_FULL,
        "The server's disk is full or cannot be written, so nothing was stored. Stored models are "
        "intact. Free some space, then send the request again.",
    )


def unreachable() -> UnavailableError:
    return UnavailableError(
        UNREACHABLE,
        "The database is busy or out of reach. Try again shortly; an Idempotency-Key makes "
        "repeating a write safe.",
    )
