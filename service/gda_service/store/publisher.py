"""Every change to the stored models, each as one short transaction.

A new version is built first, outside any transaction, as a `Draft`. If what it was built from has
changed by the time it is added, the caller gets `OvertakenError` and builds it again. A slow
build could lose that race for ever, so it first claims the next version for a while.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gda_service.budget import Budget
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.errors import ConflictError, InvalidError, LockedError, UnavailableError, listing
from gda_service.learning.lineage import Step
from gda_service.learning.trained import Trained
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.fitting import Retention
from gda_service.schemas.summary import Description
from gda_service.store.catalogue import Catalogue
from gda_service.store.codec import Encoded, Stored
from gda_service.store.conditions import Conditions
from gda_service.store.database import STORAGE_FULL
from gda_service.store.reader import Outcome, Reader
from gda_service.store.versions import Ref, Stamp, Version
from gda_service.store.writer import Writer

# Each lasts a few seconds.
_MOST_WAITS_FOR_THE_LOCK = 15


class OvertakenError(Exception):
    """Another write changed what a draft was built from. Nothing was stored."""


class _Claimed(Exception):
    """Leaves a transaction without committing, as another write has the claim."""


class _Replayed(Exception):
    """Leaves a transaction without committing, as an earlier one did the work."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Inputs:
    """Reads the stored versions that a new version of `name` is built from."""

    def __init__(self, catalogue: Catalogue, name: str) -> None:
        self._catalogue, self.name = catalogue, name
        self.seen: set[tuple[Ref, Stamp | None]] = set()  # what the name's own refs pointed at
        self.parent: int | None = None  # the first of its own versions that was read
        self.retain_versions: int | None = None  # the parent's

    def name_is_taken(self) -> bool:
        newest = self._catalogue.read(lambda reader: reader.find(Ref(self.name)))
        self.seen.add((Ref(self.name), newest))
        return newest is not None

    def load(self, ref: Ref, budget: Budget) -> tuple[Description, Statistics]:
        def query(reader: Reader) -> tuple[Stamp, Stored]:
            stamp = reader.require(ref)
            return stamp, reader.with_statistics(ref.name, stamp)

        budget.checkpoint()
        stamp, stored = self._catalogue.read(query)
        if ref.name == self.name:
            self.seen.add((ref, stamp))
            if self.parent is None:
                self.parent, self.retain_versions = stamp.number, stored.retain_versions
        return stored.description, stored.statistics()

    def step(self, number: int) -> Step | None:
        return self._catalogue.read(lambda reader: reader.step(self.name, number))


@dataclass(frozen=True)
class Draft:
    """A version that lacks only its number."""

    inputs: Inputs
    predictor: Predictor
    level: ScatterLevel | None
    encoded: Encoded
    keep: int | None  # how many versions without an alias to leave

    @classmethod
    def of(cls, trained: Trained, inputs: Inputs, retention: Retention) -> Draft:
        retain = inputs.retain_versions if retention.retain is None else retention.retain or None
        stored = replace(Stored.of(trained), retain_versions=retain)
        return cls(
            inputs, trained.predictor, stored.level, stored.encode(), retention.keep or retain
        )


class Publisher:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def add(self, draft: Draft, claimant: int, conditions: Conditions) -> Outcome:
        """`claimant` is a random number that identifies the write."""
        name, added = draft.inputs.name, list[Stamp]()

        def change(writer: Writer) -> Outcome:
            conditions.check(Ref(name), writer.newest)
            if writer.claimant == claimant:
                writer.set_claim(claimant, 0)
            elif writer.claimant is not None and draft.inputs.seen:
                raise OvertakenError
            for ref, stamp in draft.inputs.seen:
                if stamp != (writer.newest if ref.is_bare else writer.find(ref)):
                    raise OvertakenError
            stamp, summary = writer.add_version(draft.encoded, draft.inputs.parent)
            if draft.keep is not None:
                writer.prune(draft.keep)
            added.append(stamp)
            return Outcome(201 if writer.newest is None else 200, summary, stamp.number)

        outcome = self._transact(name, change, conditions, adds_version=True)
        if not outcome.replayed:
            self._catalogue.offer(Version(name, added[-1], draft.predictor, draft.level))
        return outcome

    def claim(self, name: str, claimant: int, seconds: float) -> bool:
        """Keep other updates and merges out for that long, or 0 to stop. False if one has a claim.

        A claim only makes writes fair. Their correctness rests on `add` alone.
        """

        def change(writer: Writer) -> Outcome:
            if writer.claimant not in (None, claimant):
                raise _Claimed
            writer.set_claim(claimant, seconds)
            return Outcome(204)

        try:
            self._transact(name, change, Conditions(), adds_version=False)
        except _Claimed:
            return False
        return True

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

    def _transact(
        self,
        name: str,
        change: Callable[[Writer], Outcome],
        conditions: Conditions,
        *,
        adds_version: bool,
    ) -> Outcome:
        database = self._catalogue.database

        def attempt() -> Outcome:
            try:
                with database.writing(grows=adds_version) as connection:
                    writer = Writer(connection, name, adds_version=adds_version)
                    key = conditions.key
                    if key is not None and (replayed := conditions.replay(writer.recorded(key))):
                        raise _Replayed(replayed)
                    outcome = change(writer)
                    if key is not None:
                        writer.record(key, conditions.fingerprint, outcome)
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
