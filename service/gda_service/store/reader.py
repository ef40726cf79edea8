"""Every statement that reads the store."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from gda_service.errors import NotFoundError, UnavailableError, VanishedError, quote
from gda_service.learning.lineage import Step
from gda_service.schemas.summary import Forgetting
from gda_service.store.codec import DECODING_ERRORS, FORMAT, Encoded, Stored, summary_fields
from gda_service.store.schema import aliases, models, replies, versions
from gda_service.store.versions import Ref, Stamp, Version, no_statistics

_LARGEST_PAGE_BYTES = 4 << 20

# Statements are built once: building one costs more than running it.
NAME = sa.bindparam("the_name", type_=sa.String)
NUMBER = sa.bindparam("the_number", type_=sa.BigInteger)
ALIAS = sa.bindparam("the_alias", type_=sa.String)
_of_name = versions.c.name == NAME
_of_version = sa.and_(_of_name, versions.c.number == NUMBER)
_STAMPS = sa.select(*versions.c["number", "created_at"])
_NEWEST = _STAMPS.where(_of_name).order_by(versions.c.number.desc()).limit(1)
_NUMBERED = _STAMPS.where(_of_version)
_ALIASED = _STAMPS.join(aliases).where(aliases.c.name == NAME, aliases.c.alias == ALIAS)
_of_stamp = sa.and_(_of_version, versions.c.created_at == sa.bindparam("the_time"))
_PARTS = versions.c["format", "description", "parameters"]
_WHOLE = sa.select(*_PARTS, versions.c.statistics).where(_of_stamp)
# Format 1 needs its statistics even for scoring.
_FOR_SCORING = sa.select(*_PARTS, sa.case((versions.c.format == 1, versions.c.statistics))).where(
    _of_stamp
)
_array_bytes = (
    sa.func.length(versions.c.parameters).cast(sa.BigInteger)
    + sa.func.coalesce(sa.func.length(versions.c.statistics), 0)
).label("array_bytes")
_SIZE = sa.select(_array_bytes).where(_of_stamp)
_SUMMARIES = sa.select(
    *versions.c["name", "number", "parent", "created_at", "format", "description"], _array_bytes
)
_STEP = sa.select(*versions.c["parent", "format", "description"]).where(_of_version)
_SUMMARY = _SUMMARIES.where(_of_stamp)
_VERSION_PAGE = _SUMMARIES.where(_of_name, versions.c.number > NUMBER).order_by(versions.c.number)
_others = versions.alias()
_newest_of_model = sa.select(sa.func.max(_others.c.number)).where(_others.c.name == models.c.name)
_MODEL_PAGE = (
    _SUMMARIES.join_from(models, versions, versions.c.name == models.c.name)
    .where(models.c.name > NAME, versions.c.number == _newest_of_model.scalar_subquery())
    .order_by(models.c.name)
)
_ALIASES = (
    sa.select(aliases)
    .where(aliases.c.name.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(aliases.c.alias)
)
_REPLY = sa.select(replies).where(
    replies.c.key == sa.bindparam("the_key"), replies.c.expires_at > sa.bindparam("now")
)


class Outcome(NamedTuple):
    """What a write answered. It is recorded with the write, for retries."""

    status: int
    body: bytes = b""
    number: int | None = None  # the version that the body describes
    replayed: bool = False


class Reader:
    """Reads on one connection."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def find(self, ref: Ref) -> Stamp | None:
        """The version that a reference names."""
        statement = _NEWEST if ref.is_bare else _ALIASED if ref.alias else _NUMBERED
        keys = {"the_name": ref.name, "the_number": ref.number, "the_alias": ref.alias}
        row = self._connection.execute(statement, keys).first()
        return None if row is None else Stamp(*row)

    def require(self, ref: Ref) -> Stamp:
        if (stamp := self.find(ref)) is None:
            raise self._not_found(ref)
        return stamp

    def version(self, name: str, stamp: Stamp) -> Version:
        encoded = Encoded(*self._one(_FOR_SCORING, name, stamp))
        with _decoding(name, stamp.number, encoded.format):
            stored = Stored.decode(encoded)
            return Version(name, stamp, stored.predictor(), stored.level)

    def whole(self, name: str, stamp: Stamp) -> Stored:
        encoded = Encoded(*self._one(_WHOLE, name, stamp))
        with _decoding(name, stamp.number, encoded.format):
            stored = Stored.decode(encoded)
            if (stored.level is None) != (stored.sums is None):
                raise ValueError("its statistics are absent")
            return stored

    def with_statistics(self, name: str, stamp: Stamp) -> Stored:
        if (stored := self.whole(name, stamp)).level is None:
            raise no_statistics(name, stamp.number)
        return stored

    def size(self, ref: Ref) -> int:
        """The bytes of a version's arrays, which are not read."""
        return int(self._one(_SIZE, ref.name, self.require(ref)).array_bytes)

    def step(self, name: str, number: int) -> Step | None:
        """How a version came from its parent. None if it has been deleted."""
        row = self._connection.execute(_STEP, {"the_name": name, "the_number": number}).first()
        if row is None:
            return None
        with _decoding(name, number, row.format):
            fields = summary_fields(row.format, row.description)
        found = Forgetting.model_validate(fields["forgetting"] or {})
        changes = found.decay or 1, found.removed_versions or (), found.dropped_classes
        return Step(row.parent, math.fsum(fields["counts"] or ()), *changes)

    def summary(self, name: str, stamp: Stamp) -> bytes:
        return self._summaries([self._one(_SUMMARY, name, stamp)])[0]

    def model_page(self, after: str | None, limit: int) -> bytes:
        """Each model's newest version, by name."""
        return self._page(_MODEL_PAGE, {"the_name": after or ""}, limit, "name")

    def version_page(self, name: str, after: int, limit: int) -> bytes:
        self.require(Ref(name))
        return self._page(_VERSION_PAGE, {"the_name": name, "the_number": after}, limit, "number")

    def aliases(self, first: str, last: str) -> dict[tuple[str, int], list[str]]:
        """The aliases of each version, for a range of names."""
        found = defaultdict(list)
        for row in self._connection.execute(_ALIASES, {"first": first, "last": last}):
            found[row.name, row.number].append(row.alias)
        return found

    def recorded(self, key: str) -> tuple[str, Outcome] | None:
        """The fingerprint and outcome of the write that used an idempotency key."""
        row = self._connection.execute(_REPLY, {"the_key": key, "now": int(time.time())}).first()
        if row is None:
            return None
        return row.fingerprint, Outcome(row.status, row.body, row.number, replayed=True)

    def _one(self, statement: sa.Executable, name: str, stamp: Stamp) -> Any:
        keys = {"the_name": name, "the_number": stamp.number, "the_time": stamp.created_at}
        if (row := self._connection.execute(statement, keys).first()) is None:
            error = self._not_found(Ref(name, stamp.number))
            raise VanishedError(error.code, error.detail)
        return row

    def _page(self, statement: Any, keys: dict[str, object], limit: int, cursor: str) -> bytes:
        rows: list[Any] = []
        size, after = 0, None
        streamed = statement.limit(limit + 1).execution_options(yield_per=16)
        with self._connection.execute(streamed, keys) as result:
            for row in result:
                if len(rows) == limit or size > _LARGEST_PAGE_BYTES:
                    after = str(getattr(rows[-1], cursor))
                    break
                rows.append(row)
                size += len(row.description)
        items = list(map(orjson.Fragment, self._summaries(rows))) if rows else []
        return orjson.dumps({"items": items, "next": after})

    def _summaries(self, rows: list[Any]) -> list[bytes]:
        pointing = self.aliases(rows[0].name, rows[-1].name)
        return [summary_json(row._mapping, pointing[row.name, row.number]) for row in rows]

    def _not_found(self, ref: Ref) -> NotFoundError:
        if ref.is_bare or self.find(Ref(ref.name)) is None:
            return NotFoundError(
                "model_not_found",
                f"There is no model {quote(ref.name)}. List them with GET /models, or fit it with "
                f"PUT /models/{ref.name}.",
            )
        kind = "alias" if ref.alias else "version"
        return NotFoundError(
            f"{kind}_not_found",
            f"{quote(ref.name)} has no {kind} {quote(ref.alias or ref.number)}. List those it has "
            f"with GET /models/{ref.name}/versions.",
        )


def summary_json(row: Mapping[str, Any], pointing: Iterable[str] = ()) -> bytes:
    """A `Summary`, from a version's row and the aliases that point there."""
    identity = {"name": row["name"], "version": row["number"], "parent": row["parent"]}
    identity |= {"aliases": list(pointing), "created_at": row["created_at"]}
    identity["stored_bytes"] = row["array_bytes"] + len(row["description"].encode())
    with _decoding(row["name"], row["number"], row["format"]):
        return orjson.dumps(identity | summary_fields(row["format"], row["description"]))


@contextmanager
def _decoding(name: str, number: int, format_version: int) -> Iterator[None]:
    try:
        # A replica of a newer release may be writing to the same database.
        if format_version > FORMAT:
            raise UnavailableError(
                "newer_format",
                f"{name}@{number} is stored in format {format_version}, by a newer release. "
                "Upgrade this server.",
            )
        yield
    except DECODING_ERRORS as error:
        raise UnavailableError(
            "version_damaged",
            f"{name}@{number} is damaged in the database, and cannot be read. Restore a backup, "
            f"or remove it with DELETE /models/{name}@{number} and fit it again.",
        ) from error
