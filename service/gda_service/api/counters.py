"""Counters that workers share through memory, where a full or cleaned disk cannot reach them.

Each worker alone writes to its own slot, so counting takes no lock. A slot has a line of JSON for
each counter's key, and then the counters' values in the same order.
"""

import multiprocessing
import os
from collections import defaultdict

import orjson

type Key = tuple[str | int, ...]
_KEY_BYTES = 512 << 10
_MOST_COUNTERS = 8192
_SLOT_BYTES = _KEY_BYTES + 8 * _MOST_COUNTERS
# A replacement may start before the worker that it replaces has gone.
_SPARE_SLOTS = 2


class SharedCounters:
    """Made by the parent, and passed to each worker as it is spawned."""

    def __init__(self, n_workers: int) -> None:
        context, n_slots = multiprocessing.get_context("spawn"), n_workers + _SPARE_SLOTS
        self._owners = context.RawArray("q", n_slots)
        # A token in a pipe is the lock. A semaphore's file could be deleted by a tmp cleaner.
        self._take_token, self._return_token = context.Pipe(duplex=False)
        self._return_token.send_bytes(b"")
        self._memory = context.RawArray("B", n_slots * _SLOT_BYTES)

    def slots(self) -> list[memoryview]:
        memory = memoryview(self._memory).cast("B")
        return [memory[at : at + _SLOT_BYTES] for at in range(0, len(memory), _SLOT_BYTES)]

    def claim(self) -> int | None:
        """A slot that no live process has. Its counts carry on, so that totals never fall."""
        self._take_token.recv_bytes()
        try:
            for slot, owner in enumerate(self._owners[:]):
                if not (owner and _is_alive(owner)):
                    self._owners[slot] = os.getpid()
                    return slot
        finally:
            self._return_token.send_bytes(b"")
        return None


class Counters:
    """One worker's view. Only its event loop may count."""

    def __init__(self, shared: SharedCounters | None) -> None:
        self._slots = shared.slots() if shared else []
        if shared is None or (own := shared.claim()) is None:
            own = len(self._slots)
            self._slots.append(memoryview(bytearray(_SLOT_BYTES)))
        self._keys, self._values = _parts(self._slots[own])
        lines = _lines(self._keys)
        self._positions = {tuple(orjson.loads(line)): at for at, line in enumerate(lines)}
        self._end = sum(len(line) + 1 for line in lines)
        self._keys[self._end :] = bytes(_KEY_BYTES - self._end)

    def __contains__(self, key: Key) -> bool:
        return key in self._positions

    def count_keys(self, first: str) -> int:
        """Those of this worker that start so."""
        return sum(key[0] == first for key in self._positions)

    @property
    def is_nearly_full(self) -> bool:
        return self._end > _KEY_BYTES * 3 // 4

    def add(self, key: Key, amount: float) -> None:
        if (position := self._positions.get(key)) is None:
            line, position = orjson.dumps(key) + b"\n", len(self._positions)
            if position == _MOST_COUNTERS or self._end + len(line) > _KEY_BYTES:
                return
            self._keys[self._end : self._end + len(line)] = line
            self._end += len(line)
            self._positions[key] = position
        self._values[position] += amount

    def totals(self) -> dict[Key, float]:
        """Over all workers."""
        totals: dict[Key, float] = defaultdict(float)
        for keys, values in map(_parts, self._slots):
            for line, value in zip(_lines(keys), values, strict=False):
                totals[tuple(orjson.loads(line))] += value
        return totals


def _parts(slot: memoryview) -> tuple[memoryview, memoryview[float]]:
    return slot[:_KEY_BYTES], slot[_KEY_BYTES:].cast("d")


def _lines(keys: memoryview) -> list[bytes]:
    """Without a last one that is still being written."""
    return keys.tobytes().partition(b"\0")[0].split(b"\n")[:-1]


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
