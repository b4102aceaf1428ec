"""Joins the workers of one fit in a tree of sockets. Going through the scheduler would cost more than a level takes.

A worker's parent is its rank without the lowest set bit. Values are joined on the way up, and the result comes down.
"""

import hmac
import pickle
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from typing import Any

import numpy as np

from gputrees_backends.protocol import HostArray

WORD = struct.Struct("!Q")
POLL_SECONDS = 0.2
GREETING_SECONDS = 10


class LostWorkerError(ConnectionError):
    """Another worker left the fit."""


def _fill(link: socket.socket, target: Any) -> Any:
    rest = memoryview(target).cast("B")
    while rest:
        if not (count := link.recv_into(rest)):
            raise ConnectionResetError("the link was closed")
        rest = rest[count:]
    return target


def _read(link: socket.socket, size: int) -> Any:
    return _fill(link, bytearray(size))


class Links:
    """See `shares.Peers`. Only those who know the fit's secret may join."""

    def __init__(self, host: str, rank: int, count: int, secret: bytes) -> None:
        self.rank, self.count, self.secret = rank, count, secret
        self.listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.address: tuple[str, int] = self.listener.getsockname()[:2]
        self.parents: list[socket.socket] = []
        self.children: dict[int, socket.socket] = {}
        self.is_closed, self.bytes_sent = False, 0

    def connect(self, addresses: list[tuple[str, int]]) -> None:
        due = {rank for rank in range(1, self.count) if rank & (rank - 1) == self.rank}
        try:
            if self.rank:
                self.parents.append(socket.create_connection(addresses[self.rank & (self.rank - 1)], GREETING_SECONDS))
                self.parents[0].sendall(self.secret + WORD.pack(self.rank))
            self.listener.settimeout(POLL_SECONDS)  # so that `close` ends the wait
            while due - self.children.keys():
                with suppress(TimeoutError):
                    self._greet(self.listener.accept()[0], due)
            self.listener.close()
            for link in [*self.parents, *self.children.values()]:
                link.settimeout(None)
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            raise LostWorkerError(f"The workers of the fit could not reach each other: {error}.") from error

    def _greet(self, link: socket.socket, due: set[int]) -> None:
        link.settimeout(GREETING_SECONDS)
        with suppress(OSError):
            if hmac.compare_digest(_read(link, len(self.secret)), self.secret):
                (rank,) = WORD.unpack(_read(link, WORD.size))
                if rank in due:
                    self.children[rank] = link
                    return
        link.close()

    def _send(self, link: socket.socket, *parts: Any) -> None:
        for part in parts:
            link.sendall(part)
            self.bytes_sent += memoryview(part).nbytes

    def _receive(self, link: socket.socket) -> Any:
        return _read(link, *WORD.unpack(_read(link, WORD.size)))

    @contextmanager
    def _exchanging(self) -> Iterator[list[socket.socket]]:
        """Give the children, in order."""
        if self.is_closed:
            raise LostWorkerError("The fit was called off.")
        try:
            yield [self.children[rank] for rank in sorted(self.children)]
        except OSError as error:
            raise LostWorkerError(f"A worker left the fit: {error}.") from error

    def combine[Value](self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        with self._exchanging() as children:
            for child in children:
                value = join(value, pickle.loads(self._receive(child)))
            message = pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if self.count > 1 else b""
            for parent in self.parents:
                self._send(parent, WORD.pack(len(message)) + message)
                message = self._receive(parent)
            for child in reversed(children):
                self._send(child, WORD.pack(len(message)) + message)
        return pickle.loads(message) if self.parents else value

    def add(self, arrays: list[HostArray]) -> None:
        with self._exchanging() as children:
            for child, array in product(children, arrays):
                array += _fill(child, np.empty_like(array))
            for parent in self.parents:
                self._send(parent, *arrays)
                for array in arrays:
                    _fill(parent, array)
            for child in reversed(children):
                self._send(child, *arrays)

    def close(self) -> None:
        """Any thread may call it. That ends this worker's wait, and then those of its neighbours."""
        self.is_closed = True
        for link in [self.listener, *self.parents, *self.children.values()]:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            link.close()
