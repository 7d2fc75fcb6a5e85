"""Reserved addresses, physical memory, and the mappings between them.

The driver makes most of the checks, and its statuses are unknown. The runtime turns its usual refusal into 107000.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field

from ascend_sim.backends.simulator.mapping import lay_over, reserved_block
from ascend_sim.core.callsite import call_site
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.frontends.capi.abi import ACL
from ascend_sim.frontends.capi.host import at, struct_at
from ascend_sim.frontends.capi.runtime.devices import require_device
from ascend_sim.frontends.capi.session import ToolkitDevice
from ascend_sim.frontends.capi.sharing import SharedFile
from ascend_sim.frontends.capi.state import State, exports
from ascend_sim.runtime.internals import pointer_of, state_of
from ascend_sim.runtime.records import Allocation, Pointer
from ascend_sim.runtime.tensor import Buffer

KIND = "aclrtDrvMemHandle"
HUGE_PAGE, _GIANT_PAGE = 2 << 20, 1 << 30
#: The addresses that a process may reserve lie between 16 and 24 TiB.
_MOST_RESERVED = 8 << 40
_MEMORY_KINDS = {value: name for name, value in ACL.items() if name.startswith(("ACL_DDR_MEM_", "ACL_HBM_MEM_"))} | {
    ACL[name]: name for size in ("NORMAL", "HUGE", "HUGE1G") for name in (f"ACL_MEM_{size}", f"ACL_MEM_P2P_{size}")
}


@dataclass(eq=False)
class Physical:
    session: ToolkitDevice
    nbytes: int
    properties: bytes
    #: It counts against the device's memory, and has the bytes while they are not mapped. None if it was imported.
    home: Buffer | None
    handle: int = 0
    #: The handles that the program has yet to free.
    holders: int = 1
    mapped: list[Pointer] = field(default_factory=list)
    #: Where the bytes are instead, once another process may see them.
    file: SharedFile | None = None

    def release_if_unused(self) -> None:
        if not self.holders and not self.mapped:
            if self.home:
                self.home.free()
            if self.file:
                self.file.withdraw()


@dataclass(eq=False)
class _Reservation:
    address: int
    nbytes: int
    #: By offset.
    pieces: dict[int, Physical] = field(default_factory=dict)
    #: While anything is mapped: the device, and the range up to the highest byte that has been.
    user: tuple[ToolkitDevice, Allocation] | None = None
    shown: list[int] = field(default_factory=list)

    def piece_at(self, offset: int, physical: Physical) -> Pointer:
        if self.user is None:
            allocation = Allocation(self.address, 0, 0, "raw", call_site())
            allocation.handle = reserved_block(self.nbytes)
            allocation.history = allocation.handle.history
            self.user = physical.session, allocation
        session, allocation = self.user
        if session is not physical.session:
            raise _refusal(f"this range already has memory of device {session.index}; a range serves one device")
        allocation.nbytes = max(allocation.nbytes, offset + physical.nbytes)
        return Pointer(allocation, offset, physical.nbytes)

    def show_runs(self, session: ToolkitDevice, allocation: Allocation) -> None:
        """Pieces that adjoin are one run of memory."""
        while self.shown:
            session.addresses.hide(self.shown.pop())
        runs: list[list[int]] = []
        for offset, physical in sorted(self.pieces.items()):
            if not runs or runs[-1][1] != offset:
                runs.append([offset, offset])
            runs[-1][1] += physical.nbytes
        for start, end in runs:
            session.addresses.show(self.address + start, Buffer(session.npu, Pointer(allocation, start, end - start)))
            self.shown.append(self.address + start)
        live = state_of(session.npu).memory.live
        if runs:
            live[allocation] = None
        else:
            del live[allocation]
            self.user = None


class _Reservations(list[_Reservation]):
    pass


def _refusal(reason: str) -> AclError:
    return AclError(Status.RT_PARAM_INVALID, reason)


def _reservation_at(state: State, address: int) -> tuple[_Reservation, int]:
    if not address:
        raise AclError(Status.INVALID_PARAM, "the pointer is null")
    for each in reversed(state.part(_Reservations)):
        if each.address <= address < each.address + each.nbytes:
            if each.user and each.user[0] not in state.sessions.values():  # a reset has unmapped everything
                each.user, each.pieces, each.shown = None, {}, []
            return each, address - each.address
    raise _refusal(f"{address:#x} is in no range from aclrtReserveMemAddress")


def _mapped_at(state: State, address: int) -> tuple[_Reservation, int]:
    reservation, offset = _reservation_at(state, address)
    if offset not in reservation.pieces:
        raise _refusal(f"no mapping begins at {address:#x}")
    return reservation, offset


def physical_of(state: State, handle: int) -> Physical:
    physical: Physical = state.handles.get(KIND, handle, Status.RT_PARAM_INVALID, Status.INVALID_PARAM)
    return physical


def _granularity(properties: int) -> int:
    wanted = struct_at(properties, "aclrtPhysicalMemProp")
    kind = _MEMORY_KINDS.get(wanted.memAttr)
    if wanted.location.type in (ACL["ACL_MEM_LOCATION_TYPE_HOST"], ACL["ACL_MEM_LOCATION_TYPE_HOST_NUMA"]) and kind:
        raise NotModelledError("physical memory of the host is not modelled; use aclrtMallocHost")
    if wanted.location.type != ACL["ACL_MEM_LOCATION_TYPE_DEVICE"] or kind is None or "DDR" in kind:
        reason = f"location type {wanted.location.type} with memAttr {wanted.memAttr} is no kind of physical memory"
        raise AclError(Status.INVALID_PARAM, reason)
    require_device(wanted.location.id)
    return _GIANT_PAGE if "1G" in kind else HUGE_PAGE


@exports("aclrtMemGetAllocationGranularity")
def granularity(state: State, properties: int, option: int, answer: int) -> None:
    at(answer, ctypes.c_size_t).value = _granularity(properties)


@exports("aclrtReserveMemAddress", "aclrtReserveMemAddressNoUCMemory")
def reserve(state: State, address: int, nbytes: int, alignment: int, wished: int, flags: int) -> None:
    answer = at(address, ctypes.c_void_p)
    if not nbytes or flags > 1:
        raise AclError(Status.INVALID_PARAM, f"the size is {nbytes} and flags {flags}; give some bytes, and 0 or 1")
    if alignment or wished:
        raise NotModelledError("an alignment or a wished address is not modelled; pass 0 and null")
    if nbytes > _MOST_RESERVED:
        raise AclError(Status.RT_MEMORY_ALLOCATION, f"a process has {_MOST_RESERVED} bytes of addresses to reserve")
    nbytes = -(-nbytes // HUGE_PAGE) * HUGE_PAGE
    answer.value = start = state.session.simulator.allocate(nbytes, False)
    state.part(_Reservations).append(_Reservation(start, nbytes))


@exports("aclrtReleaseMemAddress")
def release(state: State, address: int) -> None:
    reservation, offset = _reservation_at(state, address)
    if offset or reservation.pieces:
        raise _refusal("this is not the start of a range" if offset else "call aclrtUnmapMem on each mapping first")
    state.part(_Reservations).remove(reservation)


@exports("aclrtMallocPhysical")
def malloc_physical(state: State, handle: int, nbytes: int, properties: int, flags: int) -> None:
    answer, wanted = at(handle, ctypes.c_void_p), struct_at(properties, "aclrtPhysicalMemProp")
    if not nbytes or flags or wanted.handleType or wanted.allocationType:
        reason = "the size must be positive, and flags, handleType and allocationType must be 0"
        raise AclError(Status.INVALID_PARAM, reason)
    grain = _granularity(properties)
    session = state.sessions.get(wanted.location.id)
    if session is None:
        raise NotModelledError(f"device {wanted.location.id} is not open; call aclrtSetDevice for it first")
    nbytes = -(-nbytes // grain) * grain
    physical = Physical(session, nbytes, bytes(wanted), session.npu.malloc(nbytes))
    answer.value = physical.handle = state.handles.add(KIND, physical)


@exports("aclrtFreePhysical")
def free_physical(state: State, handle: int) -> None:
    """Memory that is mapped lasts until it is unmapped."""
    physical = physical_of(state, handle)
    physical.holders -= 1
    if not physical.holders:
        del state.handles.live[handle]
    physical.release_if_unused()


@exports("aclrtMapMem")
def map_memory(state: State, address: int, nbytes: int, offset_in_handle: int, handle: int, flags: int) -> None:
    if not (nbytes and handle) or flags:
        raise AclError(Status.INVALID_PARAM, "give a positive size, a handle, and 0 for flags")
    (reservation, offset), physical = _reservation_at(state, address), physical_of(state, handle)
    if offset_in_handle or offset % HUGE_PAGE or nbytes != physical.nbytes:
        raise _refusal(f"map all {physical.nbytes} bytes of the handle, at a multiple of {HUGE_PAGE}")
    is_taken = any(offset - other.nbytes < start < offset + nbytes for start, other in reservation.pieces.items())
    if is_taken or offset + nbytes > reservation.nbytes:
        raise _refusal(f"the {nbytes} bytes at {address:#x} {'are mapped already' if is_taken else 'leave the range'}")
    if physical.mapped:
        raise NotModelledError("physical memory that is mapped at two addresses at once is not modelled")
    piece = reservation.piece_at(offset, physical)
    if physical.file:
        lay_over(piece, physical.file.descriptor, SharedFile.DATA_START)
    elif physical.home:
        physical.session.simulator.mappings.move(pointer_of(physical.home), piece)
    physical.mapped.append(piece)
    reservation.pieces[offset] = physical
    reservation.show_runs(physical.session, piece.allocation)


@exports("aclrtUnmapMem")
def unmap_memory(state: State, address: int) -> None:
    reservation, offset = _mapped_at(state, address)
    physical = reservation.pieces[offset]
    session, piece = physical.session, physical.mapped[0]
    session.simulator.apply_effects()
    session.simulator.mappings.require_unused(state_of(session.npu).begin("aclrtUnmapMem"), piece)
    if physical.file:
        lay_over(piece, None)
    elif physical.home:
        session.simulator.mappings.move(piece, pointer_of(physical.home))
    del reservation.pieces[offset], physical.mapped[0]
    reservation.show_runs(session, piece.allocation)
    physical.release_if_unused()


@exports("aclrtMemSetAccess")
def set_access(state: State, address: int, nbytes: int, descriptions: int, count: int) -> None:
    """A mapping is open to its own device from the start."""
    reservation, offset = _mapped_at(state, address)
    physical = reservation.pieces[offset]
    if nbytes != physical.nbytes or not count:
        raise _refusal(f"give the mapping's size, {physical.nbytes}, and at least one description")
    size = ctypes.sizeof(struct_at(descriptions, "aclrtMemAccessDesc"))
    for wish in (struct_at(descriptions + number * size, "aclrtMemAccessDesc") for number in range(count)):
        own = ACL["ACL_RT_MEM_ACCESS_FLAGS_READWRITE"], ACL["ACL_MEM_LOCATION_TYPE_DEVICE"], physical.session.index
        if (wish.flags, wish.location.type, wish.location.id) != own:
            raise NotModelledError("only reading and writing by the memory's own device is modelled")


@exports("aclrtMemRetainAllocationHandle")
def retain_handle(state: State, address: int, handle: int) -> None:
    answer, (reservation, offset) = at(handle, ctypes.c_void_p), _mapped_at(state, address)
    physical = reservation.pieces[offset]
    physical.holders += 1
    state.handles.live[physical.handle] = KIND, physical
    answer.value = physical.handle


@exports("aclrtMemGetAllocationPropertiesFromHandle")
def properties_of(state: State, handle: int, properties: int) -> None:
    answer, known = struct_at(properties, "aclrtPhysicalMemProp"), physical_of(state, handle).properties
    ctypes.memmove(ctypes.addressof(answer), known, len(known))
