"""Which of a table's rows this machine holds, when several fit one model together. Each runs the same steps."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gputrees_backends.protocol import Array, Backend, HostArray


class Peers(Protocol):
    rank: int  # of this machine, from 0
    count: int

    def combine[Value](self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        """Together: return all the machines' values, joined in the order of their ranks."""

    def add(self, arrays: list[HostArray]) -> None:
        """Together: add the others' contiguous arrays to these, in place. For large ones it is far quicker."""


def gathered(peers: Peers | None, items: list[Any]) -> list[Any]:
    """Together: return every machine's items."""
    return items if peers is None else peers.combine(items, list.__add__)


class Share(NamedTuple):
    peers: Peers
    own: HostArray  # the numbers of this machine's rows, ascending
    total: int

    def among(self, rows: HostArray) -> "Share":
        """Return the share of a table of just those rows, which ascend."""
        return Share(self.peers, np.flatnonzero(np.isin(rows, self.own, kind="table")), len(rows))


def held(share: Share | None, values: HostArray) -> HostArray:
    """Return this machine's part of an array whose last axis is all the rows."""
    return values if share is None else np.take(values, share.own, axis=-1)


def places_held(share: Share | None, rows: HostArray) -> HostArray:
    """Return where this machine keeps those of the rows that it has."""
    return rows if share is None else np.searchsorted(share.own, rows[share.among(rows).own])


def unite(share: Share | None, backend: Backend, words: Array, join: Any = np.add) -> None:
    """Together: join a device array of integers with those of the other machines, in place."""
    if share is not None:
        words[...] = backend.receive(share.peers.combine(backend.download(words), join))
