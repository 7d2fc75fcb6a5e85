"""The structures of runtime/protocol.h and include/ascend_sim/launch.h."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char, c_char_p, c_double, c_int32, c_uint32, c_uint64, c_void_p
from enum import IntEnum

import numpy as np

from ascend_sim.frontends.ascendc.chips import LOCAL_MEMORIES

#: By the number in a record. A record on ALL is a meeting of cores, or a core's end.
PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL")

#: One instruction. `name` and `file` are addresses of C strings; with no file, `line` is an address in the code.
#: `after` has, for each pipe, the number of the record that must end first. Record 0 is the launch's start.
RECORD = np.dtype(
    [
        *((field, np.uint64) for field in ("name", "file", "line", "bytes")),
        *((field, np.uint32) for field in ("pieces", "core", "pipe")),
        ("after", np.uint32, len(PIPES)),
    ],
    align=True,
)
SPAN = np.dtype([(field, np.uint64) for field in ("allocation", "start", "end", "use")])


class SpanUse(IntEnum):
    READ = 0
    WRITTEN = 1
    WRITTEN_UNDEFINED = 2


class Pause(IntEnum):
    TURN = 0
    ENDED = 1
    STOPPED = 2
    NEEDS_MEMORY = 3
    NEEDS_OTHER_CORES = 4


class LaunchSetup(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("arguments", POINTER(c_void_p)),
        ("memory_bytes", c_uint64 * len(LOCAL_MEMORIES)),
        *((field, c_uint32) for field in ("blocks", "cubes", "vectors", "cores_are_final", "resident_blocks")),
        ("max_records", c_uint32),
        ("pads_allocations", c_uint32),
        ("seconds", c_double),
    )


class LaunchProgress(ctypes.Structure):
    _fields_ = (
        ("wanted_address", c_uint64),
        ("cubes", c_uint32),
        ("vectors", c_uint32),
        ("seconds", c_double),
        ("records", c_void_p),
        ("record_count", c_uint64),
        ("spans", c_void_p),
        ("span_count", c_uint64),
        ("findings", POINTER(c_char_p)),
        ("finding_count", c_uint64),
    )


class Loan(ctypes.Structure):
    _fields_ = (
        ("address", c_uint64),
        ("bytes", c_uint64),
        ("values", c_void_p),
        ("written", c_void_p),
        ("written_count", c_uint64),
        ("name", c_char_p),
        ("is_scratch", c_uint32),
    )


class Services(ctypes.Structure):
    _fields_ = (
        ("begin", CFUNCTYPE(c_void_p, POINTER(LaunchSetup))),
        ("resume", CFUNCTYPE(c_int32, c_void_p)),
        ("lend", CFUNCTYPE(c_bool, c_void_p, POINTER(Loan))),
        ("progress", CFUNCTYPE(POINTER(LaunchProgress), c_void_p)),
        ("end", CFUNCTYPE(None, c_void_p)),
    )


class KernelParameter(ctypes.Structure):
    _fields_ = (("bytes", c_uint32), ("kind", c_char))


class KernelDescription(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("entry", c_void_p),
        ("code", c_void_p),
        ("parameters", POINTER(KernelParameter)),
        ("parameter_count", c_int32),
        ("arch", c_int32),
        ("auto_sync", c_int32),
        ("runtime", POINTER(Services)),
    )
