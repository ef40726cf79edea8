"""What every write shares: its conditions, its retries, and how a version is published."""

import asyncio
import hashlib
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, wraps

import orjson

from gda_service.api.call import Call
from gda_service.api.endpoint import Handler
from gda_service.api.execution.placement import Place
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.negotiation import listed_tags
from gda_service.api.http.replies import Reply
from gda_service.budget import Budget
from gda_service.errors import GdaError, InvalidError, UnavailableError
from gda_service.learning.trained import Trained
from gda_service.schemas.fitting import Retention
from gda_service.settings import MIB
from gda_service.store.conditions import Conditions, etag
from gda_service.store.publisher import Draft, Inputs, OvertakenError
from gda_service.store.reader import Outcome
from gda_service.store.versions import Ref, bare_name
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload

IDEMPOTENCY_KEY_PATTERN = "[ -~]{1,255}"
# A quick build that is overtaken just tries again, until this long has passed.
_LONGEST_WITHOUT_A_CLAIM = 0.05
_MOST_CLAIMS = 5
_CLAIM_POLL_SECONDS = 0.02

type Build = Callable[[Inputs, Budget], Trained]


@dataclass(frozen=True)
class Write:
    """One request to change the model called `name`."""

    call: Call
    name: str
    payload: Payload
    conditions: Conditions

    async def commit[*Ts](
        self, transaction: Callable[[*Ts, Conditions], Outcome], *arguments: *Ts
    ) -> Reply:
        """Call a method of `Publisher`."""
        executor = self.call.services.executor
        return _reply(await executor.write(self.name, transaction, *arguments, self.conditions))

    async def publish(self, build: Build, retention: Retention, n_rows: int = 0) -> Reply:
        """Store what `build` gives as the model's next version. It may be called again."""
        self.call.cancel_if_client_leaves()
        # Within this process, a model's versions are built in order, so none overtakes another.
        async with self.call.services.executor.one_at_a_time(("build", self.name)):
            reply = await self._build_until_stored(build, retention)
        reply.n_rows = n_rows
        return reply

    async def publish_built(self, trained: Trained, retention: Retention, n_rows: int = 0) -> Reply:
        """Store a model that owes nothing to stored versions."""
        return await self.publish(lambda inputs, budget: trained, retention, n_rows)

    async def _build_until_stored(self, build: Build, retention: Retention) -> Reply:
        call, services = self.call, self.call.services
        claimant, n_claims = secrets.randbits(62), 0
        first_started, operations = time.monotonic(), call.budget.operations
        try:
            while n_claims <= _MOST_CLAIMS:
                _stop_if_cancelled()
                started, call.budget.operations = time.monotonic(), operations
                draft = await call.run(
                    _draft, build, Inputs(services.catalogue, self.name), retention
                )
                with suppress(OvertakenError):
                    return await self.commit(services.publisher.add, draft, claimant)
                if (now := time.monotonic()) - first_started > _LONGEST_WITHOUT_A_CLAIM:
                    n_claims += 1
                    while not await self._claim(claimant, 1 + 3 * (now - started)):
                        _stop_if_cancelled()
                        await asyncio.sleep(_CLAIM_POLL_SECONDS)
            raise UnavailableError(
                "write_conflict",
                f"Other writes kept changing {self.name} while this version was being built, so "
                "nothing was stored. Try again when there are fewer.",
            )
        except BaseException:
            if n_claims:
                with suppress(GdaError):
                    await self._claim(claimant, 0)
            raise

    async def _claim(self, claimant: int, seconds: float) -> bool:
        services = self.call.services
        return await services.executor.write(
            self.name, services.publisher.claim, self.name, claimant, seconds
        )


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
        with suppress(UnavailableError, asyncio.CancelledError):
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
    method, path = call.scope["method"], call.scope["path"]
    place = Place.THREAD if payload.size > MIB else Place.LOOP
    fingerprint = await call.run(_fingerprint, method, path, payload, place=place)
    return replace(conditions, key=key, fingerprint=fingerprint)


def _fingerprint(method: str, path: str, payload: Payload, budget: Budget) -> str:
    request = [method, path, payload.query, None if method == "DELETE" else payload.format]
    digest = hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS))
    with payload.open() as body:
        for chunk in iter(partial(body.read, MIB), b""):
            budget.checkpoint()
            digest.update(chunk)
    return digest.hexdigest()


def _stop_if_cancelled() -> None:
    """A cancellation during a transaction is held back, in case that stores the version."""
    if (request := asyncio.current_task()) and request.cancelling():
        raise asyncio.CancelledError


def _draft(build: Build, inputs: Inputs, retention: Retention, budget: Budget) -> Draft:
    return Draft.of(build(inputs, budget), inputs, retention)


def _reply(outcome: Outcome) -> Reply:
    headers = [(b"idempotent-replayed", b"true")] if outcome.replayed else []
    if outcome.number is not None:
        headers.append((b"etag", etag(outcome.number).encode()))
    return Reply(outcome.body, outcome.status, headers=headers)
