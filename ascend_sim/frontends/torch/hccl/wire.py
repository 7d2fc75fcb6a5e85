"""Moves the bytes of collectives between processes, through gloo."""

import json
import os
import socket
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any
from zlib import crc32

import numpy as np
import psutil
import torch

from ascend_sim.core.dtypes import Array
from ascend_sim.frontends.torch import compat, compat_distributed

#: A simulated step can take far longer than a card's, so the job's own time-out does not apply.
_PATIENCE = timedelta(days=7)


def _host() -> list[str]:
    """Its name, and what tells apart the containers that number their processes alike."""
    with suppress(OSError):
        return [socket.gethostname(), os.readlink("/proc/self/ns/pid")]
    return [socket.gethostname(), ""]


class Wire:
    """Joins some ranks. A message is sent before its receiver asks for it, so the sender may go on."""

    def __init__(self, store: Any, ranks: Sequence[int], rank: int) -> None:
        self._store, self._rank = store, rank
        self._places = {each: place for place, each in enumerate(ranks)}
        store.set(f"host/{rank}", json.dumps([_host(), os.getpid()]))
        hosts = {each: json.loads(store.get(f"host/{each}")) for each in ranks}
        self._neighbours = {each: pid for each, (host, pid) in hosts.items() if host == _host()}
        is_local = all(host[0] == socket.gethostname() for host, _ in hosts.values())
        self._gloo = compat_distributed.gloo_group(store, self._places[rank], len(ranks), _PATIENCE, loopback=is_local)
        #: For each receiver, the messages that it may not have taken yet.
        self._unread: dict[int, deque[tuple[str, Any]]] = {each: deque() for each in ranks}

    def __contains__(self, rank: int) -> bool:
        return rank in self._places

    def has_died(self, rank: int) -> bool:
        """Known only for a process of this host."""
        try:
            return rank in self._neighbours and psutil.Process(self._neighbours[rank]).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def send(self, name: str, receiver: int, data: Array) -> None:
        self.is_read_by(receiver)
        with compat.on_host_alone():
            work = self._gloo.send([torch.from_numpy(data)], self._places[receiver], _tag(name))
        self._unread[receiver].append((f"read/{name}/{self._rank}/{receiver}", work))

    def receive(self, name: str, sender: int, nbytes: int) -> Array:
        """It must have been sent."""
        data = np.empty(nbytes, np.uint8)
        with compat.on_host_alone():
            self._gloo.recv([torch.from_numpy(data)], self._places[sender], _tag(name)).wait()
        self._store.set(f"read/{name}/{sender}/{self._rank}", "")
        return data

    def is_read_by(self, receiver: int) -> bool:
        """Whether it has taken all that was sent to it. What it has taken is let go."""
        unread = self._unread.get(receiver)
        while unread and self._store.check([unread[0][0]]):
            key, work = unread.popleft()
            with suppress(RuntimeError):  # it may have exited since
                work.wait()
            self._store.delete_key(key)
        return not unread


def _tag(name: str) -> int:
    return crc32(name.encode()) >> 1
