"""Tensors, scalars, arrays and lists. They belong to no device."""

import ctypes
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ascend_sim.core.descriptors import Scalar, TensorSpec
from ascend_sim.core.dtypes import ACL_CODES, UNDEFINED, VALUELESS
from ascend_sim.core.errors import AclError, Status
from ascend_sim.core.formats import FORMATS
from ascend_sim.frontends.capi.host import at, new_array, read_array, read_bytes, require_mapped
from ascend_sim.frontends.capi.state import EXPORTS, State, exports

DTYPES = {code: dtype for dtype, code in ACL_CODES.items()}
_FORMAT_NAMES = {format.code: name for name, format in FORMATS.items()}
_ARRAYS = {"IntArray": ctypes.c_int64, "FloatArray": ctypes.c_float, "BoolArray": ctypes.c_bool}
_LISTS = {"TensorList": "aclTensor", "ScalarList": "aclScalar"}
_MOST_DIMENSIONS = 25
#: Every call needs them, and a member of an enumeration is slow to read.
INVALID, NULLPTR = Status.PARAM_INVALID, Status.PARAM_NULLPTR


@dataclass(eq=False, slots=True)
class AclTensor:
    spec: TensorSpec
    address: int


def lookup(state: State, kind: str, handle: int, null_status: int = NULLPTR) -> Any:
    return state.handles.get(kind, handle, INVALID, null_status)


def _spec(
    shape: int, rank: int, dtype: int, strides: int, offset: int, format: int, storage_shape: int, storage_rank: int
) -> TensorSpec:
    if rank > _MOST_DIMENSIONS or storage_rank > _MOST_DIMENSIONS:
        raise AclError(Status.PARAM_INVALID, f"a shape holds at most {_MOST_DIMENSIONS} dimensions")
    sizes = read_bytes(shape, 8 * rank)
    steps = read_bytes(strides, 8 * rank) if strides else None
    stored = sizes if storage_shape == shape and storage_rank == rank else read_bytes(storage_shape, 8 * storage_rank)
    return decoded(sizes, dtype, steps, offset, format, stored)


@lru_cache(maxsize=4096)
def decoded(shape: bytes, dtype: int, strides: bytes | None, offset: int, format: int, stored: bytes) -> TensorSpec:
    """Programs describe the same tensors again for every call."""
    return TensorSpec(
        array("q", shape),
        DTYPES.get(dtype, UNDEFINED),
        strides=None if strides is None else array("q", strides),
        offset=offset,
        storage_shape=array("q", stored) or None,
        format=_FORMAT_NAMES.get(format, "UNDEFINED"),
    )


@exports("aclCreateTensor")
def create_tensor(state: State, *arguments: int) -> int:
    return state.handles.add("aclTensor", AclTensor(_spec(*arguments[:-1]), arguments[-1]))


@exports("aclInitTensor")
def describe_again(state: State, handle: int, *arguments: int) -> None:
    tensor = lookup(state, "aclTensor", handle)
    tensor.spec, tensor.address = _spec(*arguments[:-1]), arguments[-1]


@exports("aclCreateScalar")
def create_scalar(state: State, value: int, code: int) -> int:
    dtype = DTYPES.get(code, UNDEFINED)
    require_mapped(value, dtype.itemsize)
    number = 0 if dtype in VALUELESS else np.frombuffer(ctypes.string_at(value, dtype.itemsize), dtype)[0]
    return state.handles.add("aclScalar", Scalar(number, dtype))


def _create_array(kind: str, element: Any, state: State, values: int, size: int) -> int:
    return state.handles.add(kind, read_array(values, element, size) if values else [])


def _size(kind: str, state: State, handle: int, size: int) -> None:
    at(size, ctypes.c_uint64, Status.PARAM_NULLPTR).value = len(lookup(state, kind, handle))


def _destroy(kind: str, state: State, handle: int) -> None:
    if handle:
        lookup(state, kind, handle)
        state.handles.remove(handle)


def _destroy_list(kind: str, member_kind: str, state: State, handle: int) -> None:
    members = lookup(state, kind, handle) if handle else []
    _destroy(kind, state, handle)
    for member in members:
        _destroy(member_kind, state, member)


for _name in ("Tensor", "Scalar", *_ARRAYS):
    EXPORTS[f"aclDestroy{_name}"] = partial(_destroy, f"acl{_name}")
for _name, _member_kind in _LISTS.items():
    EXPORTS[f"aclDestroy{_name}"] = partial(_destroy_list, f"acl{_name}", _member_kind)
for _name in (*_ARRAYS, *_LISTS):  # a list is an array of handles
    EXPORTS[f"aclCreate{_name}"] = partial(_create_array, f"acl{_name}", _ARRAYS.get(_name, ctypes.c_size_t))
    EXPORTS[f"aclGet{_name}Size"] = partial(_size, f"acl{_name}")


def _get_sizes(field: str, state: State, handle: int, values: int, count: int) -> None:
    sizes = getattr(lookup(state, "aclTensor", handle).spec, field)
    first, length = at(values, ctypes.c_void_p, Status.PARAM_NULLPTR), at(count, ctypes.c_uint64, Status.PARAM_NULLPTR)
    first.value, length.value = new_array(sizes), len(sizes)


def _get(kind: Any, read: Callable[[AclTensor], int], state: State, handle: int, answer: int) -> None:
    at(answer, kind, Status.PARAM_NULLPTR).value = read(lookup(state, "aclTensor", handle))


EXPORTS.update(
    aclGetViewShape=partial(_get_sizes, "shape"),
    aclGetViewStrides=partial(_get_sizes, "strides"),
    aclGetStorageShape=partial(_get_sizes, "storage_shape"),
    aclGetViewOffset=partial(_get, ctypes.c_int64, lambda tensor: tensor.spec.offset),
    aclGetFormat=partial(_get, ctypes.c_int32, lambda tensor: FORMATS[tensor.spec.format].code),
    aclGetDataType=partial(_get, ctypes.c_int32, lambda tensor: ACL_CODES[tensor.spec.dtype]),
    aclGetRawTensorAddr=partial(_get, ctypes.c_void_p, lambda tensor: tensor.address),
)


@exports("aclSetRawTensorAddr")
def set_address(state: State, handle: int, address: int) -> None:
    lookup(state, "aclTensor", handle).address = address
