"""Every statement that changes the store."""

import secrets
import time
from datetime import UTC, datetime

import sqlalchemy as sa

from gda_service.errors import ConflictError
from gda_service.store.codec import Encoded
from gda_service.store.reader import ALIAS, NAME, NUMBER, Outcome, Reader, summary_json
from gda_service.store.schema import aliases, models, replies, versions
from gda_service.store.versions import Ref, Stamp

KEY_LIFETIME_SECONDS = 24 * 60 * 60

# SQLite and PostgreSQL spell an upsert alike, though SQLAlchemy has a construct for each.
# `writes` is a random number and not a count, so that a restored backup cannot be written back to a
# value that a replica has seen.
_LOCK = sa.text(
    f"INSERT INTO {models.name} (name, last_number, writes) VALUES (:the_name, :step, :token) "
    f"ON CONFLICT (name) DO UPDATE SET last_number = {models.name}.last_number + :step, "
    "writes = :token RETURNING last_number, claimant, claimed_until"
)
_CLAIM = models.update().where(models.c.name == NAME)
_ADD_VERSION, _ADD_ALIAS, _ADD_REPLY = versions.insert(), aliases.insert(), replies.insert()
_DELETE_VERSIONS = versions.delete().where(versions.c.name == NAME)
_DELETE_ALIASES = aliases.delete().where(aliases.c.name == NAME)
_unaliased = versions.c.number.not_in(sa.select(aliases.c.number).where(aliases.c.name == NAME))
_oldest_kept = (
    sa.select(versions.c.number)
    .where(versions.c.name == NAME, _unaliased)
    .order_by(versions.c.number.desc())
    .limit(1)
    .offset(sa.bindparam("newer", type_=sa.BigInteger))
    .correlate(None)
)
_PRUNE = _DELETE_VERSIONS.where(_unaliased, versions.c.number < _oldest_kept.scalar_subquery())
# Skipping rows that are locked, so that a stalled write to one model cannot block those to others.
_expired = sa.select(replies.c.key).where(replies.c.expires_at <= sa.bindparam("now"))
_FORGET_REPLIES = replies.delete().where(
    replies.c.key.in_(_expired.with_for_update(skip_locked=True).correlate(None))
)


class Writer(Reader):
    """One transaction on one model, which no other writer of that model can overlap."""

    def __init__(self, connection: sa.Connection, name: str, *, adds_version: bool) -> None:
        super().__init__(connection)
        self.name = name
        self._keys: dict[str, object] = {"the_name": name}
        # A rollback gives the number back, so those that were ever visible have no gaps.
        change = {"step": int(adds_version), "token": secrets.randbits(62)}
        self._number, claimant, until = connection.execute(_LOCK, self._keys | change).one()
        self.claimant: int | None = claimant if (until or 0) > time.time() else None
        # A statement of its own: on PostgreSQL the one that waited for the lock has an older view.
        self.newest = self.find(Ref(name))

    def add_version(self, encoded: Encoded, parent: int | None) -> tuple[Stamp, bytes]:
        """Store the next version. Its summary is returned too."""
        created_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        stamp = Stamp(self._number, created_at)
        row = {"name": self.name, "parent": parent, **stamp._asdict(), **encoded._asdict()}
        self._connection.execute(_ADD_VERSION, row)
        array_bytes = len(encoded.parameters) + len(encoded.statistics or b"")
        return stamp, summary_json(row | {"array_bytes": array_bytes})

    def set_claim(self, claimant: int, seconds: float) -> None:
        claim = {"claimant": claimant, "claimed_until": time.time() + seconds}
        self._connection.execute(_CLAIM, self._keys | claim)

    def prune(self, keep: int) -> None:
        """Delete all but the newest `keep` of the versions that have no alias."""
        self._connection.execute(_PRUNE, self._keys | {"newer": keep - 1})

    def delete(self, number: int | None) -> None:
        """Delete one version, or all, with the aliases that point there."""
        for statement, table in ((_DELETE_ALIASES, aliases), (_DELETE_VERSIONS, versions)):
            chosen = statement if number is None else statement.where(table.c.number == NUMBER)
            self._connection.execute(chosen, self._keys | {"the_number": number})

    def set_alias(self, alias: str, number: int | None) -> None:
        """Point an alias at a version or, with None, remove it."""
        removal = _DELETE_ALIASES.where(aliases.c.alias == ALIAS)
        self._connection.execute(removal, self._keys | {"the_alias": alias})
        if number is not None:
            row = {"name": self.name, "alias": alias, "number": number}
            self._connection.execute(_ADD_ALIAS, row)

    def record(self, key: str, fingerprint: str, outcome: Outcome) -> None:
        now = int(time.time())
        self._connection.execute(_FORGET_REPLIES, {"now": now})
        row = {"key": key, "fingerprint": fingerprint, "expires_at": now + KEY_LIFETIME_SECONDS}
        answer = {"status": outcome.status, "number": outcome.number, "body": outcome.body}
        try:
            self._connection.execute(_ADD_REPLY, row | answer)
        except sa.exc.IntegrityError:
            # Only a write to another model can have got here first: this one's lock is held.
            raise ConflictError(
                "idempotency_key_reused",
                "Another request has just used this Idempotency-Key. Use a new key for each write.",
            ) from None
