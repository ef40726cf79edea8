"""What a caller may attach to a write: preconditions, and a key that makes a retry safe."""

from dataclasses import dataclass

from gda_service.errors import InvalidError, PreconditionError
from gda_service.store.reader import Outcome
from gda_service.store.versions import Ref, Stamp


def etag(number: int) -> str:
    """A number is reused only after a backup is restored, so it identifies a state of a name."""
    return f'"{number}"'


@dataclass(frozen=True)
class Conditions:
    if_match: frozenset[str] | None = None
    if_none_match: frozenset[str] | None = None
    key: str | None = None
    fingerprint: str = ""  # of a request with a key

    def check(self, ref: Ref, current: Stamp | None) -> None:
        """`current` is the version that `ref`, the write's target, names now."""
        tags = set() if current is None else {"*", etag(current.number)}
        state = "does not exist" if current is None else f"is at version {current.number}"
        if self.if_match is not None and not tags & self.if_match:
            raise PreconditionError(
                "precondition_failed",
                f"{ref} {state}, which If-Match does not name. Read it again, and send its ETag, "
                "quotes included.",
            )
        if self.if_none_match is not None and tags & self.if_none_match:
            raise PreconditionError(
                "precondition_failed",
                f"{ref} {state}, which If-None-Match rules out. Use another name, or leave the "
                "header out.",
            )

    def replay(self, recorded: tuple[str, Outcome] | None) -> Outcome | None:
        """The first answer to this request if it is a retry, given what its key has recorded."""
        if recorded is None:
            return None
        fingerprint, outcome = recorded
        if fingerprint != self.fingerprint:
            raise InvalidError(
                "idempotency_key_reused",
                "This Idempotency-Key was used in the last 24 hours for a different request. Use "
                "a new key for each write, and the same one only to retry it.",
            )
        return outcome
