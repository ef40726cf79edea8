"""What every write shares: its conditional headers, its retries and its reply."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable

import orjson

from gda_service.api.call import Call
from gda_service.api.http.negotiation import listed_tags
from gda_service.api.http.replies import Reply
from gda_service.errors import GdaError, InvalidError
from gda_service.store.conditions import Conditions, etag
from gda_service.store.reader import Outcome
from gda_service.tables.payload import Payload

IDEMPOTENCY_KEY_PATTERN = "[ -~]{1,255}"


async def write(
    call: Call, payload: Payload | None, change: Callable[[Conditions], Awaitable[Outcome]]
) -> Reply:
    """Make the change, unless this request is a retry of one that did."""
    if (key := call.header(b"idempotency-key")) is None:
        return _reply(await change(Conditions(*listed_tags(call))))
    if not re.fullmatch(IDEMPOTENCY_KEY_PATTERN, key):
        raise InvalidError(
            "invalid_idempotency_key",
            "Idempotency-Key must be 1 to 255 printable ASCII characters, such as a UUID.",
        )
    # A large body is hashed while its rows are read.
    fingerprint = call.services.workers.start_reading(_fingerprint, call, payload)
    conditions = Conditions(*listed_tags(call), key, fingerprint.result)

    async def replay() -> Outcome | None:
        if recorded := await call.read(lambda reader: reader.recorded(key)):
            # Wait here, where nothing is held.
            await asyncio.wrap_future(fingerprint)
        return conditions.replay(recorded)

    if outcome := await replay():
        return _reply(outcome)
    try:
        return _reply(await change(conditions))
    except GdaError:
        # The first attempt may have finished meanwhile, and be the reason that this one failed.
        if (outcome := await replay()) is None:
            raise
        return _reply(outcome)


def _reply(outcome: Outcome) -> Reply:
    headers = [(b"idempotent-replayed", b"true")] if outcome.replayed else []
    if outcome.number is not None:
        headers.append((b"etag", etag(outcome.number).encode()))
    return Reply(outcome.body, outcome.status, headers=headers)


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
