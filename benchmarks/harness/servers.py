"""Starting, calling and stopping servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.harness import BenchmarkError, machine

HOST = "127.0.0.1"
JSON = "application/json"

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_START_SECONDS = 120
_STOP_SECONDS = 15
_REPLY_SECONDS = 300
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class Server:
    """A server that has answered its readiness probe."""

    url: str
    ready_path: str
    seconds_to_ready: float
    process: subprocess.Popen[bytes]
    client: httpx.Client

    def call(
        self, method: str, path: str, body: bytes = b"", content_type: str = JSON
    ) -> httpx.Response:
        """Send one request, which must succeed."""
        headers = {"Content-Type": content_type, "Content-Length": str(len(body))} if body else {}
        # After each partial send httpx copies what is left, which is quadratic in a large body.
        blocks = (body[start : start + _BLOCK_BYTES] for start in range(0, len(body), _BLOCK_BYTES))
        try:
            reply = self.client.request(
                method, path, content=blocks if body else None, headers=headers
            )
        except httpx.TransportError as error:
            raise BenchmarkError(f"{method} {path} got no reply: {error!r}") from error
        if not reply.is_success:
            raise BenchmarkError(f"{method} {path} got {reply.status_code}: {reply.text[:500]}")
        return reply

    def memory(self) -> float:
        """Resident megabytes (10^6 bytes) of the server and all its descendants."""
        parent = psutil.Process(self.process.pid)
        total = 0
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 1e6

    def kill(self) -> None:
        """End the server as a crash would, with no chance to tidy up."""
        _kill_group(self.process)


def free_ports(count: int) -> list[int]:
    """Unused loopback ports, held open together so that they differ."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def running(
    command: Sequence[str | Path],
    *,
    port: int,
    ready_path: str,
    folder: Path,
    all_cores: bool = False,
) -> Iterator[Server]:
    """Run `command` in `folder`, on the server core with one BLAS thread, until the block ends.

    With `all_cores` it is left to itself.
    """
    url = f"http://{HOST}:{port}"
    # The caller's own settings must not replace the defaults that are being measured.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GDA_", "MLSERVER_", "UVICORN_"))
    }
    with (
        tempfile.TemporaryFile() as log,
        httpx.Client(base_url=url, timeout=_REPLY_SECONDS, trust_env=False) as client,
    ):
        with machine.all_cores() if all_cores else machine.pinned(machine.SERVER_CORE):
            started = time.perf_counter()
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=inherited | ({} if all_cores else _ONE_THREAD),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            _wait_until_ready(process, client, ready_path)
            yield Server(url, ready_path, time.perf_counter() - started, process, client)
        except BenchmarkError as error:
            log.seek(0)
            if tail := log.read()[-1500:].decode(errors="replace").strip():
                raise BenchmarkError(f"{error}\n\nThe log of {url} ends:\n{tail}") from error
            raise
        finally:
            _stop(process)


@contextmanager
def gda_service(database: Path, *flags: str, all_cores: bool = False) -> Iterator[Server]:
    """Our server on a SQLite file, with default settings apart from `flags`."""
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "gda_service", "serve", "--port", str(port)]
    command += ["--database", str(database), *flags]
    with running(
        command, port=port, ready_path="/health/ready", folder=database.parent, all_cores=all_cores
    ) as server:
        yield server


def peer(module: str, folder: Path) -> AbstractContextManager[Server]:
    """The application in `peers/<module>.py`, under our own Python."""
    return uvicorn(sys.executable, f"benchmarks.peers.{module}", Path(__file__).parents[2], folder)


def uvicorn(
    python: str | Path, module: str, source: Path, folder: Path
) -> AbstractContextManager[Server]:
    """A module's `create_app`, tuned as our own server is."""
    (port,) = free_ports(1)
    command = [python, "-m", "uvicorn", "--factory", f"{module}:create_app", "--app-dir", source]
    command += ["--host", HOST, "--port", str(port), "--loop", "uvloop", "--http", "httptools"]
    command += ["--no-access-log", "--no-proxy-headers", "--timeout-keep-alive", "600"]
    return running(command, port=port, ready_path="/ready", folder=folder)


def _wait_until_ready(process: subprocess.Popen[bytes], client: httpx.Client, path: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if process.poll() is not None:
            raise BenchmarkError(f"the server exited with status {process.returncode} on starting")
        with suppress(httpx.TransportError):
            if client.get(path, timeout=_START_SECONDS).is_success:
                return
        time.sleep(0.01)
    raise BenchmarkError(f"{path} did not succeed within {_START_SECONDS} s")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    _kill_group(process)  # A worker left behind would take time from the next server.


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
