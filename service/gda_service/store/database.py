"""What the store needs of a back end, beyond the statements that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from gda_service.errors import UnavailableError
from gda_service.logs import logger


class Database(ABC):
    engine: sa.Engine
    reachable = True

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._available(), self._connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction, which is on disk when the block ends."""
        with self._available(), self._begin() as connection:
            yield connection

    @abstractmethod
    def generation(self) -> Hashable:
        """A value that changes when anyone writes. Every request asks, so it never waits."""

    @abstractmethod
    def size(self) -> int:
        """The bytes that the store takes up."""

    def close(self) -> None:
        self.engine.dispose()

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        return self.engine.connect()

    @abstractmethod
    def _begin(self) -> AbstractContextManager[sa.Connection]: ...

    @abstractmethod
    def _is_full(self, error: BaseException | None) -> bool:
        """Whether the driver's error means that there is no room to write."""

    @contextmanager
    def _available(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            logger.error("The database failed", extra={"fields": {"cause": str(cause or error)}})
            raise (storage_full() if self._is_full(cause) else unreachable()) from error


def storage_full() -> UnavailableError:
    return UnavailableError(
        "storage_full",
        "The server's disk is full or cannot be written, so nothing was stored. Stored models are "
        "intact. Free some space, then send the request again.",
    )


def unreachable() -> UnavailableError:
    return UnavailableError(
        "database_unavailable",
        "The database is busy or out of reach. Try again shortly; an Idempotency-Key makes "
        "repeating a write safe.",
    )
