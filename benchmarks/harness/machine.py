"""The cores and the disk that the benchmarks use."""

import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import metadata
from pathlib import Path

import psutil

WORK = Path(__file__).resolve().parents[2] / ".bench"

# Empty where the system cannot pin processes, as on macOS.
_CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
SERVER_CORE = _CORES[0] if _CORES else None
CLIENT_CORE = _CORES[1] if len(_CORES) > 1 else SERVER_CORE

_PACKAGES = ("gda-service", "numpy", "scipy", "fastapi", "uvicorn", "scikit-learn")


def pinned(core: int | None) -> AbstractContextManager[None]:
    """Hold this thread, and the threads and processes that it starts, to one core."""
    return nullcontext() if core is None else _held_to({core})


def all_cores() -> AbstractContextManager[None]:
    """Undo any pinning."""
    return _held_to(set(_CORES)) if _CORES else nullcontext()


@contextmanager
def _held_to(cores: set[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the checkout's disk: /tmp is often memory, where syncing is free."""
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=WORK) as folder:
        yield Path(folder)


def describe() -> dict[str, str]:
    """The hardware and versions, without which a figure means little."""
    memory = psutil.virtual_memory().total / 2**30
    placement = f"servers on core {SERVER_CORE}, load on core {CLIENT_CORE}"
    return {
        "Hardware": f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        "Placement": placement if _CORES else "not pinned: this system cannot",
        "System": f"{platform.platform()}, Python {platform.python_version()}",
        "Versions": ", ".join(f"{name} {_version(name)}" for name in _PACKAGES),
    }


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"
