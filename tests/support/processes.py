"""Real server and database processes, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.api import Api

COMMAND = [sys.executable, "-m", "gda_service"]
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def frozen(pid):
    """Stop a process and its children."""
    parent = psutil.Process(pid)
    parent.suspend()
    family = [parent, *parent.children(recursive=True)]
    try:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def with_small_disk(folder, size):
    """A wrapper for `Server`, within which that folder, as a shell would name it, is a tmpfs."""
    mount = f'mount -t tmpfs -o size={size} tmpfs "{folder}" && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("needs a mount namespace of its own")
    return [*wrapper, "sh", "-c", mount, "sh"]


def eventually(condition, seconds=60):
    """Wait until it returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


def run_command(*arguments, cwd=None, **environment):
    command = [*COMMAND, *map(str, arguments)]
    environment = os.environ | environment
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120
    )


class Server(Api):
    """`gda-service serve` in a process group of its own, with its own temporary folder."""

    def __init__(self, folder, database, *flags, wrapper=(), **environment):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.temporary = Path(tempfile.mkdtemp(dir=folder))
        self._log = Path(folder) / f"{self.port}.log"
        command = [*COMMAND, "serve", "--port", str(self.port), "--database", str(database), *flags]
        environment = os.environ | {"TMPDIR": str(self.temporary)} | environment
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*wrapper, *command], env=environment, stdout=log, stderr=log, process_group=0
            )
        super().__init__(httpx.Client(base_url=self.url, timeout=120, trust_env=False))
        eventually(self._is_ready)

    def _is_ready(self):
        assert self.process.poll() is None, self.log()
        with suppress(httpx.TransportError):
            return self.http.get("/health/ready").is_success

    def log(self):
        return self._log.read_text()

    def fresh(self, method, path, body=None, **request):
        """On a new connection, which any worker may accept."""
        return self.send(
            method,
            path,
            body,
            headers={"Connection": "close"} | request.pop("headers", {}),
            **request,
        )

    def raw(self, head):
        """A socket on which the head of a request has been sent."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(head.replace("\n", "\r\n").encode() + b"\r\nHost: localhost\r\n\r\n")
        return connection

    def started(self, method, path, content, media_type="application/json"):
        """A socket on which a whole request has been sent."""
        head = f"{method} {path} HTTP/1.1\nContent-Type: {media_type}\nConnection: close"
        connection = self.raw(f"{head}\nContent-Length: {len(content)}")
        connection.sendall(content)
        return connection

    def is_busy(self):
        """Whether it or a helper is computing."""

        def cpu_seconds():
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(self.process.pid), *self.helpers()]
                return sum(sum(process.cpu_times()[:2]) for process in family)
            return 0

        before = cpu_seconds()
        time.sleep(0.5)
        return abs(cpu_seconds() - before) > 0.03

    def helpers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "spawn_main" in " ".join(child.cmdline())]

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        self.kill()
        self.http.close()


class Postgres:
    """A cluster of our own, so that a test may stop and start it."""

    def __init__(self, programs):
        self._programs, self.port = Path(programs), free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="gda-postgres-"))
        self._databases = 0
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self.run("initdb", "--auth=trust", "--username=gda", "--no-sync", "--encoding=UTF8", "data")
        self.start()

    def run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self.run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self.run("pg_ctl", "stop", "--wait", "-D", "data", "--mode=immediate")

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        pid = int((self._folder / "data/postmaster.pid").read_text().split()[0])
        with frozen(pid):
            yield

    @contextmanager
    def pgbouncer(self, url):
        """The URL of that database through PgBouncer, pooling by transaction."""
        port = free_port()
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=gda\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
        )
        command = [PGBOUNCER, "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=self._folder, user=self._user) as process:
            try:
                eventually(lambda: is_listening(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def new_database(self, *flags):
        self._databases += 1
        name = f"test{self._databases}"
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "gda", *flags, name)
        return f"postgresql://gda@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)
