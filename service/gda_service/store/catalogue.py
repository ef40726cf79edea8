"""Resolve references to models that are ready to score, through a cache that is never stale."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from gda_service.errors import NotFoundError, UnavailableError, VanishedError
from gda_service.store.database import Database
from gda_service.store.reader import Reader
from gda_service.store.versions import Ref, Stamp, Version

_BYTES_PER_ENTRY = 16_384
_BYTES_PER_NAME = 200


class _Entry(NamedTuple):
    version: Version
    generation: Hashable  # of the database, read before the reference was last looked up
    size: int


class Catalogue:
    """A version never changes, so only what a reference points at can go out of date."""

    def __init__(self, database: Database, cache_bytes: int) -> None:
        self.database = database
        self._room = cache_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._loaded: WeakValueDictionary[tuple[str, Stamp], Version] = WeakValueDictionary()
        self._loading: WeakValueDictionary[tuple[str, Stamp], threading.Semaphore]
        self._loading = WeakValueDictionary()
        self._lock = threading.Lock()

    def cached(self, ref: str) -> Version | None:
        """The answer if it is known without a query. Safe to call on the event loop."""
        with self._lock:
            if (entry := self._entries.get(ref)) is None:
                return None
            self._entries.move_to_end(ref)
        database = self.database
        if entry.generation == database.generation() or not database.reachable:
            return entry.version
        return None

    def resolve(self, text: str) -> Version:
        """Asks the database, and loads the model if no other reference has."""
        ref, generation = Ref.parse(text), self.database.generation()
        try:
            version = self.read(lambda reader: self._load(reader, ref))
        except NotFoundError:
            self.forget(text)
            raise
        except UnavailableError:
            if (entry := self._entries.get(text)) is None or self.database.reachable:
                raise
            return entry.version
        self._remember(text, version, generation)
        return version

    def read[T](self, query: Callable[[Reader], T]) -> T:
        """Run a query that first finds a version, and then reads it."""
        with self.database.reading() as connection:
            reader = Reader(connection)
            # Between the two, a write may have pruned it; the reference then means another.
            for _ in range(10):
                with suppress(VanishedError):
                    return query(reader)
            return query(reader)

    def _load(self, reader: Reader, ref: Ref) -> Version:
        key = ref.name, reader.require(ref)
        with self._lock:
            if (version := self._loaded.get(key)) is not None:
                return version
            semaphore = self._loading.setdefault(key, threading.Semaphore())
        # Many requests may arrive for one large model; only the first should factorise it.
        with semaphore:
            return self._loaded.get(key) or self._share(reader.version(*key))

    def offer(self, version: Version) -> None:
        """Keep a version that was just written, so that its first request finds it loaded."""
        self._remember(version.name, self._share(version), generation=None)

    def forget(self, ref: str) -> None:
        """During an outage the cache answers unchecked, so it must not keep a superseded entry."""
        with self._lock:
            if entry := self._entries.pop(ref, None):
                self._room += entry.size

    def forget_versions(self, deleted: Ref) -> None:
        """Every reference to one version, or to any of a name."""
        with self._lock:
            entries = list(self._entries.items())
        for ref, (version, *_) in entries:
            if version.name == deleted.name and deleted.number in (None, version.number):
                self.forget(ref)

    def _share(self, version: Version) -> Version:
        with self._lock:
            return self._loaded.setdefault((version.name, version.stamp), version)

    def _remember(self, ref: str, version: Version, generation: Hashable) -> None:
        predictor = version.predictor
        names = len(predictor.features) + len(predictor.classes)
        size = predictor.nbytes + _BYTES_PER_ENTRY + names * _BYTES_PER_NAME
        entry = _Entry(version, generation, size)
        with self._lock:
            replaced = self._entries.pop(ref, None)
            self._entries[ref] = entry
            self._room += (replaced.size if replaced else 0) - entry.size
            while self._room < 0 and len(self._entries) > 1:
                self._room += self._entries.popitem(last=False)[1].size
