"""What every write shares: its conditions, its retries, and how a version is published."""

import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, wraps

import orjson

from gda_service.api.call import Call
from gda_service.api.endpoint import Handler
from gda_service.api.execution.placement import Place, place_for
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.negotiation import listed_tags
from gda_service.api.http.replies import Reply
from gda_service.budget import Budget
from gda_service.errors import GdaError, InvalidError, UnavailableError
from gda_service.learning.trained import Trained
from gda_service.settings import MIB
from gda_service.store.conditions import Conditions, etag
from gda_service.store.publisher import Draft, OvertakenError, Sources
from gda_service.store.reader import Outcome
from gda_service.store.versions import Ref, bare_name
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload

IDEMPOTENCY_KEY_PATTERN = "[ -~]{1,255}"
# How long a version may go on being built again because other servers keep changing its model.
_LONGEST_RACE_SECONDS = 60
_OPERATIONS_PER_BYTE = 15  # to hash or to copy it, as floating-point operations


@dataclass(frozen=True)
class Write:
    """One request to change the model called `name`."""

    call: Call
    name: str
    payload: Payload
    conditions: Conditions

    async def commit(self, transaction: Callable[..., Outcome], *arguments: object) -> Reply:
        """Call a method of `Publisher`."""
        executor = self.call.services.executor
        return _reply(await executor.write(self.name, transaction, *arguments, self.conditions))

    async def publish(
        self,
        operations: float,
        keep: int | None,
        build: Callable[..., Trained],
        *arguments: object,
        n_rows: int = 0,
    ) -> Reply:
        """Store `build(*arguments, sources, budget)`, which takes about that many `operations`."""
        call, services = self.call, self.call.services
        call.cancel_if_client_leaves()
        # Within this process, a model's versions are built in order, so none overtakes another.
        async with services.executor.one_at_a_time(("build", self.name)):
            deadline = time.monotonic() + _LONGEST_RACE_SECONDS
            while time.monotonic() < deadline:
                sources = Sources(services.catalogue, self.name)
                draft = await call.run(place_for(operations), _draft, build, arguments, sources)
                with suppress(OvertakenError):
                    reply = await self.commit(services.publisher.add, draft, keep)
                    reply.n_rows = n_rows
                    return reply
        raise UnavailableError(
            "write_conflict",
            f"Other writes kept changing {self.name} while this version was being built, so "
            "nothing was stored. Try again when there are fewer.",
        )

    async def publish_built(self, trained: Trained, keep: int | None) -> Reply:
        """Store a model that has been built already."""
        encoding = _OPERATIONS_PER_BYTE * trained.predictor.nbytes
        return await self.publish(encoding, keep, lambda sources, budget: trained)


def writes(
    *, body: bool = True, files: bool = False, as_format: Format | None = None
) -> Callable[[Callable[[Write], Awaitable[Reply]]], Handler]:
    """Declare a route that changes a model. It is not called for a retry of one that did."""

    def declare(route: Callable[[Write], Awaitable[Reply]]) -> Handler:
        @wraps(route)
        async def handler(call: Call) -> Reply:
            target = call.path.get("name") or call.path["ref"]
            if body:
                name = bare_name(target)
                payload = await read_payload(call, files=files, as_format=as_format)
            else:
                name = Ref.parse(target).name
                payload = Payload(b"", 0, Format.JSON, None, call.services.limits, call.query())
            return await _once(route, Write(call, name, payload, await _conditions(call, payload)))

        return handler

    return declare


async def _once(route: Callable[[Write], Awaitable[Reply]], write: Write) -> Reply:
    if earlier := await _earlier_outcome(write):
        return _reply(earlier)
    try:
        return await route(write)
    except GdaError:
        # The first attempt may have finished meanwhile, and be the reason that this one failed.
        with suppress(UnavailableError):
            if earlier := await _earlier_outcome(write):
                return _reply(earlier)
        raise


async def _earlier_outcome(write: Write) -> Outcome | None:
    if (key := write.conditions.key) is None:
        return None
    return write.conditions.replay(await write.call.read(lambda reader: reader.recorded(key)))


async def _conditions(call: Call, payload: Payload) -> Conditions:
    conditions = Conditions(*listed_tags(call))
    if (key := call.header(b"idempotency-key")) is None:
        return conditions
    if not re.fullmatch(IDEMPOTENCY_KEY_PATTERN, key):
        raise InvalidError(
            "invalid_idempotency_key",
            "Idempotency-Key must be 1 to 255 printable ASCII characters, such as a UUID.",
        )
    is_long = payload.size > MIB
    place = place_for(payload.size * _OPERATIONS_PER_BYTE) if is_long else Place.LOOP
    fingerprint = await call.run(
        place, _fingerprint, call.scope["method"], call.scope["path"], payload
    )
    return replace(conditions, key=key, fingerprint=fingerprint)


def _fingerprint(method: str, path: str, payload: Payload, budget: Budget) -> str:
    request = [method, path, payload.query, None if method == "DELETE" else payload.format]
    digest = hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS))
    with payload.open() as body:
        for chunk in iter(partial(body.read, MIB), b""):
            budget.checkpoint()
            digest.update(chunk)
    return digest.hexdigest()


def _draft(
    build: Callable[..., Trained], arguments: tuple[object, ...], sources: Sources, budget: Budget
) -> Draft:
    return Draft.of(build(*arguments, sources, budget), sources)


def _reply(outcome: Outcome) -> Reply:
    headers = [(b"idempotent-replayed", b"true")] if outcome.replayed else []
    if outcome.number is not None:
        headers.append((b"etag", etag(outcome.number).encode()))
    return Reply(outcome.body, outcome.status, headers=headers)
