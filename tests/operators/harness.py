"""Runs a record's calls on a device and compares the results."""

import ml_dtypes
import numpy as np

import ascend_sim as sim
from ascend_sim.core.descriptors import in_format
from ascend_sim.core.dtypes import COMPLEX, FLOATS, VALUELESS, as_dtype
from ascend_sim.core.formats import PRIVATE_FORMATS
from ascend_sim.planning.program import plan_on
from ascend_sim.planning.registry import find_operator
from tests.operators.record import Data, MayBeRefused, Output, exact

DTYPES = [
    as_dtype(name)
    for name in "float32 float16 bfloat16 float64 int8 int16 int32 int64 uint8 uint16 uint32 bool complex64".split()  # noqa: SIM905
]


def contiguous(npu, shape, dtype):
    return npu.empty(shape, dtype)


def transposed(npu, shape, dtype):
    return npu.empty(shape[::-1], dtype).T


def gapped(npu, shape, dtype):
    """Every other element of a larger tensor, from the second on."""
    whole = npu.empty([2 * size + 1 for size in shape], dtype)
    return whole[tuple(slice(1, None, 2) for _ in shape)]


LAYOUTS = (contiguous, transposed, gapped)
#: Some dtypes have no strided copy, and some operators take only contiguous tensors.
STRIDES_REFUSED = ("no ViewCopy kernel", "it must be contiguous")


def place(npu, value, layout):
    if isinstance(value, list):
        return [place(npu, item, layout) for item in value]
    if not isinstance(value, np.ndarray | Output):
        return value
    if format_of(value) in PRIVATE_FORMATS:
        tensor = sim.Tensor(npu.empty(spec_of(value).storage_shape, value.dtype).buffer, spec_of(value))
        if isinstance(value, np.ndarray):
            tensor.write(value)
        return tensor
    is_dense = getattr(value, "is_upper_bound", False) or getattr(value, "is_dense", False)
    tensor = (contiguous if is_dense else layout)(npu, value.shape, value.dtype)
    if isinstance(value, np.ndarray):
        tensor.write(value)
    if format_of(value) == "ND":
        return tensor
    layout = {name: getattr(tensor.spec, name) for name in ("strides", "offset", "storage_shape")}
    return sim.Tensor(tensor.buffer, sim.TensorSpec(value.shape, value.dtype, format=value.format, **layout))


def spec_of(value):
    return in_format(sim.TensorSpec(value.shape, value.dtype), format_of(value))


def format_of(value):
    return getattr(value, "format", "ND")


def accepted_calls(npu, record):
    """Fails if the SoC refuses a call that the record says it takes."""
    taken = 0
    for dtype in DTYPES:
        for call in record.calls(Data(record.name, dtype)):
            required = dtype.name in record.takes and not isinstance(call, MayBeRefused)
            refusal = refusal_of(npu, record.name, call)
            if npu.soc.name in record.absent_on:
                assert refusal, f"{record.name}({summary(call)}) is accepted on {npu.soc}"
            elif refusal is None:
                taken += required
                yield call
            else:
                assert not required, f"({summary(call)}) is refused: {refusal}"
    assert taken or record.is_share or npu.soc.name in record.absent_on, f"the record of {record.name} requires no call"


def accepts(npu, name, call):
    return refusal_of(npu, name, call) is None


def refusal_of(npu, name, call):
    def describe(value):
        if isinstance(value, list):
            return [describe(item) for item in value]
        is_tensor = isinstance(value, np.ndarray | Output)
        return spec_of(value) if is_tensor else value

    try:
        at_launch = plan_on(find_operator(name), npu.soc, list(map(describe, call))).tiling_refusal
    except (sim.AclError, sim.NotModelledError) as refusal:
        return refusal
    return at_launch and sim.AclError(*at_launch)


def launch(npu, name, call, layout=contiguous, dense_outputs=False):
    """Returns the tensors that the call writes."""
    layouts = [contiguous if dense_outputs and p.is_output else layout for p in find_operator(name).parameters]
    arguments = [place(npu, *pair) for pair in zip(call, layouts, strict=True)]
    npu.call(name, *arguments)
    parameters = zip(find_operator(name).parameters, arguments, strict=True)
    outputs = [value for parameter, value in parameters if parameter.is_output and value is not None]
    return [tensor for output in outputs for tensor in (output if isinstance(output, list) else [output])]


def is_output(value):
    return isinstance(value[0] if isinstance(value, list) and value else value, Output)


def expected_values(record, call):
    with np.errstate(all="ignore"):
        expected = record.reference(*(exact(value) for value in call if not is_output(value)))
    return list(expected) if isinstance(expected, tuple) else [expected]


def assert_matches(got, expected, record, context):
    expected = np.asarray(expected)
    assert got.shape == expected.shape, context
    if got.dtype not in FLOATS | COMPLEX:
        np.testing.assert_array_equal(got, expected.astype(got.dtype), err_msg=context)
        return
    limits = ml_dtypes.finfo(got.dtype)
    relative = record.tolerance * float(limits.eps)
    absolute = relative * max(record.scale, float(limits.smallest_normal))
    np.testing.assert_allclose(exact(got), exact(expected) + 0.0, rtol=relative, atol=absolute, err_msg=context)


def summary(call):
    return ", ".join(f"{v.dtype}{list(v.shape)}" if isinstance(v, np.ndarray | Output) else repr(v)[:40] for v in call)


def check_values(npu, record, layouts=LAYOUTS):
    """Every accepted call, in every layout, against the record's reference. Returns how many calls there were."""
    calls = list(accepted_calls(npu, record))
    for call in calls:
        expected = expected_values(record, call) if record.reference else None
        for layout in layouts:
            context = f"{record.name}({summary(call)}), {layout.__name__}, on {npu.soc}"
            try:
                written = launch(npu, record.name, call, layout, record.dense_outputs)
                results = [None if tensor.dtype in VALUELESS else tensor.numpy() for tensor in written]
            except sim.AclError as refusal:
                if layout is contiguous or not any(reason in refusal.reason for reason in STRIDES_REFUSED):
                    raise
                continue
            for got, wanted in zip(results, expected, strict=True) if expected else ():
                if wanted is not None:
                    assert_matches(got, wanted, record, context)
    return len(calls)
