"""A client so thin that a request's time is nearly all the server's."""

import socket
from typing import BinaryIO, Self
from urllib.parse import urlsplit

from benchmarks.harness import BenchmarkError
from benchmarks.harness.servers import JSON, Server


class Connection:
    """One request at a time, on a connection that lasts as long as the block."""

    def __init__(self, server: Server) -> None:
        address = urlsplit(server.url)
        self._socket = socket.create_connection((address.hostname, address.port), timeout=600)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._replies.close()
        self._socket.close()

    def call(
        self,
        method: str,
        path: str,
        body: bytes | BinaryIO,
        media_type: str = JSON,
        accept: str = "*/*",
        expected: tuple[int, ...] = (200, 201),
    ) -> bytes:
        size = len(body) if isinstance(body, bytes) else body.seek(0, 2)
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\n"
        head += f"Accept: {accept}\r\nContent-Length: {size}\r\n\r\n"
        if not isinstance(body, bytes):
            self._socket.sendall(head.encode())
            body.seek(0)
            self._socket.sendfile(body)
        elif size < 65_536:
            self._socket.sendall(head.encode() + body)
        else:
            self._socket.sendall(head.encode())
            self._socket.sendall(body)
        status, length = int(self._replies.readline().split()[1]), 0
        while (line := self._replies.readline().lower()) != b"\r\n":
            if line.startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        reply = self._replies.read(length)
        if status not in expected:
            raise BenchmarkError(f"{method} {path} got {status}: {reply[:500]!r}")
        return reply
