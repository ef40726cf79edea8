"""A bound on the heavy work in flight, counted in bytes. Used on the event loop only."""

from gda_service.errors import UnavailableError

# Requests below this are never counted or refused.
HEAVY_BYTES = 256 << 10


class Admission:
    def __init__(self, most_bytes: int) -> None:
        self._most = most_bytes
        self._in_flight = 0

    def grow(self, held: int, wanted: int) -> int:
        """Raise one request's share from `held` to `wanted`, and return what it then holds."""
        if wanted <= max(held, HEAVY_BYTES):
            return held
        others = self._in_flight - held
        # A request within the other limits must be able to run, if only on its own.
        if others and others + wanted > self._most:
            raise UnavailableError(
                "overloaded",
                "The server has as much heavy work as it can hold (GDA_MAX_INFLIGHT_BYTES). "
                "Try again shortly.",
            )
        self._in_flight = others + wanted
        return wanted

    def release(self, held: int) -> None:
        self._in_flight -= held
