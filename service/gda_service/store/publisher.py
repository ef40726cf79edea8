"""Every change to the stored models, each as one transaction."""

import time
from collections.abc import Callable
from contextlib import suppress

from gda_service.errors import ConflictError, InvalidError, LockedError, UnavailableError, listing
from gda_service.learning.fit import Addition
from gda_service.learning.merge import Merge, Part
from gda_service.settings import Limits
from gda_service.store import codec
from gda_service.store.catalogue import Catalogue
from gda_service.store.conditions import Conditions
from gda_service.store.database import STORAGE_FULL
from gda_service.store.reader import Outcome, Reader
from gda_service.store.versions import Draft, Ref, Stamp, Version
from gda_service.store.writer import Writer

# A model that takes longer to build is not built under the lock, unless it keeps being overtaken.
_LONGEST_BUILD_UNDER_LOCK = 0.5
_MOST_BUILDS = 8
# Each lasts a few seconds.
_MOST_WAITS_FOR_THE_LOCK = 15


class _Overtaken(Exception):
    """Leaves a transaction without committing, to build the model again outside it."""


class _Replayed(Exception):
    """Leaves a transaction without committing, as an earlier one did the work."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Publisher:
    def __init__(self, catalogue: Catalogue, limits: Limits) -> None:
        self._catalogue = catalogue
        self._limits = limits

    def put(self, name: str, draft: Draft, keep: int | None, conditions: Conditions) -> Outcome:
        """Store a model that owes nothing to the versions before it."""
        columns = codec.encode(draft)
        return self._add(name, lambda writer: (draft, columns), keep, conditions)

    def update(self, base: Ref, addition: Addition, conditions: Conditions) -> Outcome:
        def build(reader: Reader) -> Draft:
            return addition.draft(*self._catalogue.with_statistics(reader, base), self._limits)

        return self._derive(base.name, [base], build, addition.options.keep_versions, conditions)

    def merge(self, name: str, merge: Merge, conditions: Conditions) -> Outcome:
        def build(reader: Reader) -> Draft:
            def load(ref: Ref) -> Part:
                version, statistics = self._catalogue.with_statistics(reader, ref)
                options, selection = version.description.options, version.description.selection
                assert options is not None
                return Part(statistics, options, selection, version)

            for ref in dict.fromkeys(ref for ref in merge.sources if isinstance(ref, Ref)):
                reader.require(ref)
            if not (merge.options.replace or merge.includes(name)) and reader.find(Ref(name)):
                raise ConflictError(
                    "destination_exists",
                    f'{name} exists and is not among "sources", so what it has learnt would be '
                    'left out. Add it to them, or set "replace" to true.',
                )
            return merge.draft(name, load, self._limits)

        own = [ref for ref in merge.sources if isinstance(ref, Ref) and ref.name == name]
        return self._derive(name, own, build, merge.options.keep_versions, conditions)

    def delete(self, ref: Ref, force: bool, conditions: Conditions) -> Outcome:
        if ref.alias:
            raise InvalidError(
                "delete_by_alias",
                "An alias can move, so name the version to delete by its number. To remove the "
                f"alias itself, use DELETE /models/{ref.name}/aliases/{ref.alias}.",
            )

        def change(writer: Writer) -> Outcome:
            conditions.check(ref, writer.require(ref))
            pointing = [
                alias
                for (_, number), names in writer.aliases(ref.name, ref.name).items()
                for alias in names
                if ref.number in (None, number)
            ]
            if pointing and not force:
                raise ConflictError(
                    "version_in_use",
                    f"The alias {listing(pointing)} points at {ref}. Move or remove it first, or "
                    "add force=true to delete it too.",
                )
            writer.delete(ref.number)
            return Outcome(204)

        outcome = self._transact(ref.name, change, conditions, adds_version=False)
        self._catalogue.forget_versions(ref)
        return outcome

    def set_alias(self, ref: Ref, number: int | None, conditions: Conditions) -> Outcome:
        """Point `ref`'s alias at a version or, with None, remove it."""

        def change(writer: Writer) -> Outcome:
            assert ref.alias is not None
            stamp = writer.require(ref if number is None else Ref(ref.name, number))
            conditions.check(ref, writer.find(ref))
            writer.set_alias(ref.alias, number)
            if number is None:
                return Outcome(204)
            return Outcome(200, writer.summary(ref.name, stamp), number)

        outcome = self._transact(ref.name, change, conditions, adds_version=False)
        self._catalogue.forget(str(ref))
        return outcome

    def _derive(
        self,
        name: str,
        inputs: list[Ref],
        build: Callable[[Reader], Draft],
        keep: int | None,
        conditions: Conditions,
    ) -> Outcome:
        """Store a model that is built from `inputs`, which are versions of the same name.

        It is built outside the transaction, to keep that short. If another process has changed the
        model meanwhile it is built again, so that every write counts once: inside, where none can,
        if that is quick.
        """
        watched = list(dict.fromkeys([Ref(name), *inputs]))

        def attempt(reader: Reader) -> tuple[list[Stamp | None], Draft]:
            return [reader.find(ref) for ref in watched], build(reader)

        def publish(may_give_way: bool) -> Outcome:
            started = time.monotonic()
            seen, draft = self._catalogue.read(attempt)
            columns = codec.encode(draft)
            is_slow = time.monotonic() - started > _LONGEST_BUILD_UNDER_LOCK

            def prepare(writer: Writer) -> tuple[Draft, dict[str, object]]:
                now = [writer.newest, *(writer.find(ref) for ref in watched[1:])]
                if now == seen and draft.parent in (None, *(each.number for each in now if each)):
                    return draft, columns
                if is_slow and may_give_way:
                    raise _Overtaken
                rebuilt = build(writer)
                return rebuilt, codec.encode(rebuilt)

            return self._add(name, prepare, keep, conditions)

        for _ in range(_MOST_BUILDS - 1):
            with suppress(_Overtaken):
                return publish(may_give_way=True)
        return publish(may_give_way=False)

    def _add(
        self,
        name: str,
        prepare: Callable[[Writer], tuple[Draft, dict[str, object]]],
        keep: int | None,
        conditions: Conditions,
    ) -> Outcome:
        added: list[Version] = []

        def change(writer: Writer) -> Outcome:
            conditions.check(Ref(name), writer.newest)
            draft, columns = prepare(writer)
            stamp, summary = writer.add_version(columns, draft.parent)
            if keep is not None:
                writer.prune(keep)
            added.append(Version.of_draft(name, stamp, draft))
            return Outcome(201 if writer.newest is None else 200, summary, stamp.number)

        outcome = self._transact(name, change, conditions, adds_version=True)
        if added:
            self._catalogue.offer(added[0])
        return outcome

    def _transact(
        self,
        name: str,
        change: Callable[[Writer], Outcome],
        conditions: Conditions,
        *,
        adds_version: bool,
    ) -> Outcome:
        database, fingerprint = self._catalogue.database, conditions.fingerprint()

        def attempt() -> Outcome:
            try:
                with database.writing(grows=adds_version) as connection:
                    writer = Writer(connection, name, adds_version=adds_version)
                    key = conditions.key
                    if key is not None and (replayed := conditions.replay(writer.recorded(key))):
                        raise _Replayed(replayed)
                    outcome = change(writer)
                    if key is not None:
                        writer.record(key, fingerprint, outcome)
            except _Replayed as earlier:
                return earlier.outcome
            return outcome

        for _ in range(_MOST_WAITS_FOR_THE_LOCK):
            try:
                return attempt()
            except LockedError:
                if not database.is_worth_waiting_for(name):
                    raise
            except UnavailableError as error:
                # Deleting is the way out of a full disk, and rolling back cannot wait for one.
                if adds_version or error.code != STORAGE_FULL:
                    raise
                database.release_reserve()
                break
        return attempt()
