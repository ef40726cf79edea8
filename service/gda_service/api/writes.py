"""What every write shares: its conditional headers, its retries and its reply."""

import hashlib
import re
from collections.abc import Awaitable, Callable

import orjson

from gda_service.api.call import Call
from gda_service.api.replies import Reply
from gda_service.errors import GdaError, InvalidError
from gda_service.registry.conditions import Conditions, etag
from gda_service.store.reader import Outcome
from gda_service.tables.payload import Payload

IDEMPOTENCY_KEY_PATTERN = "[ -~]{1,255}"


async def write(
    call: Call, payload: Payload | None, change: Callable[[Conditions], Awaitable[Outcome]]
) -> Reply:
    """Make the change, unless this request is a retry of one that did."""
    key = call.header(b"idempotency-key")
    fingerprint: Callable[[], str] = str
    if key is not None:
        if not re.fullmatch(IDEMPOTENCY_KEY_PATTERN, key):
            raise InvalidError(
                "invalid_idempotency_key",
                "Idempotency-Key must be 1 to 255 printable ASCII characters, such as a UUID.",
            )
        # A large body is hashed while its rows are read.
        fingerprint = call.services.workers.start_reading(_fingerprint, call, payload).result
    # If-None-Match compares weakly and If-Match strongly (RFC 9110, section 13.1).
    unwanted = _tags(call.header(b"if-none-match"), weak=True)
    conditions = Conditions(_tags(call.header(b"if-match"), weak=False), unwanted, key, fingerprint)
    if key is None:
        return outcome_reply(await change(conditions))
    try:
        outcome = await call.read(conditions.replay) or await change(conditions)
    except GdaError:
        # The first attempt may have finished meanwhile, and be the reason that this one failed.
        if (recorded := await call.read(conditions.replay)) is None:
            raise
        outcome = recorded
    return outcome_reply(outcome)


def outcome_reply(outcome: Outcome) -> Reply:
    headers = [(b"idempotent-replayed", b"true")] if outcome.replayed else []
    if outcome.number is not None:
        headers.append((b"etag", etag(outcome.number).encode()))
    return Reply(outcome.body, outcome.status, headers=headers)


def _tags(header: str | None, *, weak: bool) -> frozenset[str] | None:
    if header is None:
        return None
    return frozenset(tag.strip().removeprefix("W/" * weak) for tag in header.split(","))


def _fingerprint(call: Call, payload: Payload | None) -> str:
    request = [
        call.scope["method"],
        call.scope["path"],
        payload.query if payload else call.query(),
        payload and payload.format,
    ]
    digest = hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS))
    if payload is not None:
        with payload.open() as body:
            hashlib.file_digest(body, lambda: digest)
    return digest.hexdigest()
