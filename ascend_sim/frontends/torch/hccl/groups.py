"""A process group's communicators, each with its stream and its buffers, and the calls of HCCL on them."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.dtypes import U8, Array
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.frontends.torch import assumptions, private_formats, shadows, stream_pool
from ascend_sim.frontends.torch.allocator.settings import MIB
from ascend_sim.frontends.torch.blame import users_line
from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error
from ascend_sim.frontends.torch.hccl import rules
from ascend_sim.frontends.torch.hccl.work import HcclWork, running_on
from ascend_sim.frontends.torch.hccl.world import HcclWorld
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import buffer_of, device_dtype
from ascend_sim.runtime.device import Device
from ascend_sim.runtime.internals import pointer_of, state_of, stream_state
from ascend_sim.runtime.meetings import AlikePeers, Meeting, Share
from ascend_sim.runtime.records import Pointer
from ascend_sim.runtime.streams import Stream
from ascend_sim.timing.host import HostCosts

#: Each communicator has one buffer of this many MiB for sending, and one for receiving.
_GROUP_BUFFER_MIB, _PAIR_BUFFER_MIB = 200, 20
KINDS = {
    "HcclAllReduce": "all_reduce",
    "HcclReduce": "reduce",
    "HcclBroadcast": "broadcast",
    "HcclAllGather": "all_gather",
    "HcclAllGatherV": "all_gather",
    "HcclReduceScatter": "reduce_scatter",
    "HcclReduceScatterV": "reduce_scatter",
    "HcclScatter": "scatter",
    "HcclAlltoAll": "all_to_all",
    "HcclAlltoAllV": "all_to_all",
    "HcclSend": "send",
    "HcclRecv": "recv",
}
_IN_PLACE = ("all_reduce", "reduce", "broadcast")


@dataclass(frozen=True)
class Message:
    name: str  #: HcclSend or HcclRecv
    tensor: Tensor
    peer: int  #: in the group


@dataclass
class _Communicator:
    name: str
    stream: Stream
    buffers: int | None  #: their address


def _buffer_mib(variable: str, default: int, least: int) -> int:
    text = os.environ.get(variable, str(default))
    if not text.strip().isdecimal() or int(text) < least:
        raise RuntimeError(f"{variable} must be a whole number from {least}, not {text!r}" + pta_error(ErrCode.VALUE))
    return int(text)


def _pointer(tensor: Tensor | None, kind: str) -> Pointer | None:
    """HCCL sees a run of bytes from the tensor's address."""
    if tensor is None:
        return None
    storage = tensor.untyped_storage()
    whole = pointer_of(buffer_of(storage))
    if private_formats.tiles_of(storage) is None:
        return Pointer(whole.allocation, whole.start + int(tensor.storage_offset()) * tensor.itemsize, tensor.nbytes)
    if kind not in _IN_PLACE:
        raise NotModelledError(f"{kind} of a tensor in a private format is not modelled; use npu_format_cast first")
    rules.require(not tensor.storage_offset(), "a tensor in a private format must have no offset", ErrCode.NOT_SUPPORT)
    return whole


def _flat(tensor: Tensor) -> Tensor:
    return tensor.as_strided((tensor.numel(),), (1,))


def _known_bytes(tensor: Tensor | None) -> Array | None:
    if tensor is None or not session.timing_only:
        return None
    if (assumption := shadows.assumption_of(tensor)) and not tensor.is_floating_point():
        assumptions.report(assumption)  # ranks exchange their counts of tokens, and size their buffers by them
    elif shadows.is_guessed(tensor):
        return None
    return shadows.read(_flat(tensor)).view(torch.uint8).numpy()


class HcclGroup:
    def __init__(self, world: HcclWorld, name: str, ranks: Sequence[int], options: Any) -> None:
        self.world, self.name, self.ranks, self.options = world, name, tuple(ranks), options
        self.rank, self.size = self.ranks.index(world.rank), len(ranks)
        #: The sends and receives of an open batch.
        self.batch: list[Message] | None = None
        self._communicators: dict[tuple[Device, int | None], _Communicator] = {}
        self._current: _Communicator
        self._fabric: Any = None
        self._peers = world.peers if self.size > 1 else AlikePeers()
        world.connect(name, self.ranks)

    @property
    def buffer_mib(self) -> int:
        configured: int | None = getattr(self.options, "hccl_config", {}).get("hccl_buffer_size")
        return configured or _buffer_mib("HCCL_BUFFSIZE", _GROUP_BUFFER_MIB, 1)

    def communicator(self, peer: int | None = None) -> _Communicator:
        """Made on first use. With a peer, it is the one for their sends outside a batch."""
        device = session.device
        self.world.use(device)
        pair_mib = 0 if peer is None else _buffer_mib("P2P_HCCL_BUFFSIZE", _PAIR_BUFFER_MIB, 0)
        key = device, peer if pair_mib else None
        if key not in self._communicators:
            mib = pair_mib or self.buffer_mib
            buffers = self._reserve(2 * mib * MIB) if self.size > 1 else None
            pool = stream_pool.pool_of(device)
            stream = pool.with_id(pool.deal(stream_pool.NORMAL))
            self._communicators[key] = _Communicator(self.name + "+pair" * bool(pair_mib), stream, buffers)
            self._fabric = self.world.fabric()
        return self._communicators[key]

    def _reserve(self, nbytes: int) -> int:
        """They lie outside PyTorch's allocator, which does not give up its cache for them."""
        card = session.allocator.card
        with state_of(session.device).lock:
            address = card.reserve(nbytes)
        if address is None:
            reason = f"HCCL needs {nbytes // MIB} MiB for its buffers, and {card.free // MIB} MiB is free"
            raise AclError(Status.RT_MEMORY_ALLOCATION, f"{reason}; lower HCCL_BUFFSIZE", soc=session.device.soc.name)
        return address

    def close(self, *, waits: bool) -> None:
        for (device, _), communicator in self._communicators.items():
            state = state_of(device)
            if waits and not state.closed:
                communicator.stream.synchronize()
            if communicator.buffers is not None and not state.closed:
                with state.lock:
                    state.memory.unreserve(communicator.buffers)
            communicator.buffers = None
        self._communicators.clear()

    @contextmanager
    def working(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], peer: int | None = None
    ) -> Iterator[HcclWork]:
        """The block runs on the communicator's stream, after what the current stream has so far."""
        self._current = communicator = self.communicator(peer)
        stream, device = communicator.stream, session.device
        if stream_state(device.current_stream) in state_of(device).captures:  # a graph has one stream here
            stream = device.current_stream
        else:
            stream.wait(device.current_stream.record(device.event(timing=False)))
        work = HcclWork(self.world, stream)
        work.uses(*inputs, *outputs)
        with running_on(stream):
            yield work
        work.queued(outputs)

    def call(
        self,
        name: str,
        source: Tensor | None,
        target: Tensor | None,
        *,
        root: int | None = None,
        **details: Any,
    ) -> None:
        """Inside `working`. `root` is a rank of the group, and `details` are fields of the Share."""
        if root is not None:
            rules.require(0 <= root < self.size, f"the root is {root}, but the group has {self.size} ranks")
        share = self._share(name, self.ranks, source, target, None if root is None else self.ranks[root], details)
        for meeting in self._issue(name, [share]):
            if session.timing_only and target is not None:
                self._follow_shadow(meeting, target)

    def call_in_kernel(self, entry_point: str, name: str, source: Tensor, target: Tensor, **details: Any) -> None:
        """On the current stream. `details` are fields of the Share."""
        self._current = self.communicator()
        share, device = replace(self._share(name, self.ranks, source, target, None, {}), **details), session.device
        host = HostCosts()
        stream = stream_state(device.current_stream)
        state_of(device).charge("dispatch_ns")
        state_of(device).submit_collective(stream, entry_point, [share], self._peers, host.execute_ns + host.launch_ns)

    def exchange(self, messages: Sequence[Message], work: HcclWork, *, as_batch: bool) -> None:
        """Inside `working`. None of the messages waits for another."""
        own = {
            name: [m.tensor for m in messages if (m.name, m.peer) == (name, self.rank)]
            for name in ("HcclSend", "HcclRecv")
        }
        sizes = [[(tensor.dtype, tensor.numel()) for tensor in tensors] for tensors in own.values()]
        rules.require(sizes[0] == sizes[1], "a rank that sends to itself must receive the same in the same batch")
        for source, target in zip(*own.values(), strict=True):
            _flat(target).copy_(_flat(source))
        messages, shares = [message for message in messages if message.peer != self.rank], []
        for message in messages:
            rules.require(0 <= message.peer < self.size, f"the peer is {message.peer}, but the group has {self.size}")
            ranks, ends = (self.world.rank, self.ranks[message.peer]), (message.tensor, None)
            if message.name == "HcclRecv":
                ranks, ends = ranks[::-1], ends[::-1]  # type: ignore[assignment]
            shares.append(self._share(message.name, ranks, *ends, ranks[0], {}))
        meetings = self._issue("HcclBatchSendRecv" if as_batch else messages[0].name, shares) if shares else ()
        for message, meeting in zip(messages, meetings, strict=False):
            if session.timing_only and message.name == "HcclRecv" and shadows.has_shadow(message.tensor):
                work.when_waited.append(functools.partial(self._follow_shadow, meeting, message.tensor))

    def _share(
        self,
        name: str,
        ranks: tuple[int, ...],
        source: Tensor | None,
        target: Tensor | None,
        root: int | None,
        details: dict[str, Any],
    ) -> Share:
        kind, tensor = KINDS[name], next(each for each in (source, target) if each is not None)
        dtype = U8 if tensor.dtype == torch.bool else device_dtype(tensor.dtype)
        pointers = _pointer(source, kind), _pointer(target, kind)
        sizes = [pointer.room for pointer in pointers if pointer is not None]
        piece = min(sizes) // (self.size if kind == "all_to_all" else 1)
        nbytes = piece * self.size if kind == "scatter" else max(sizes)
        return Share(
            kind=kind,
            group=self._current.name,
            ranks=ranks,
            rank=self.world.rank,
            dtype=dtype,
            source=pointers[0],
            target=pointers[1],
            count=piece // dtype.itemsize,
            members=self.ranks if self._current.name == self.name else None,
            fabric=self._fabric,
            estimate=self._fabric.collective(kind, nbytes, ranks),
            location=users_line() or "outside Python",
            root=root,
            known=_known_bytes(source),
            **details,
        )

    def _issue(self, name: str, shares: Sequence[Share]) -> Sequence[Meeting]:
        device = session.device
        state = state_of(device)
        for share in shares:
            if reason := rules.refusal(device.soc, name, share.dtype, share.reduction):
                refusal = AclError(Status.HCCL_NOT_SUPPORT, reason, operator=name, soc=device.soc.name)
                state.refuse(refusal, state.begin(name))
        if self.size > 1 and any(share.estimate.trust == "assumed" for share in shares):
            session.add_to_verdict("the time of some collectives is assumed: none like them was measured on such links")
        host_ns = self._fabric.call_ns(shares[0].ranks)
        state.charge("dispatch_ns")
        host_ns = max(0, host_ns - HostCosts().dispatch_ns)  # the measured time includes PyTorch's
        return state.submit_collective(stream_state(device.current_stream), name, shares, self._peers, host_ns)

    def _follow_shadow(self, meeting: Meeting, target: Tensor) -> None:
        """Scripts branch on the small values that ranks exchange, so a timing-only host waits for those."""
        if not shadows.has_shadow(target):
            return
        share = meeting.share
        if not (self.world.has_real_peers and self.size > 1):
            meeting = Meeting(share, meeting.number)
            AlikePeers().arrive(meeting, None)
        elif share.known is not None or share.source is None or not target.is_floating_point():
            state_of(session.device if self.world.device is None else self.world.device).wait_until(
                lambda: meeting.end_ns is not None
            )
            self.world.require_sound()
        else:
            meeting = Meeting(share, meeting.number)
        if len(meeting.pieces) == len(share.senders) and target.numel():
            values = torch.from_numpy(share.combine(meeting.pieces)).view(target.dtype)
            shadows.write(_flat(target), values, guessed=False)
        else:
            shadows.mark(target, guessed=True)
