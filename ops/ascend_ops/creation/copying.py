"""aclnnCast and aclnnInplaceCopy."""

from ascend_ops.calling import require_tensor, tensor_from
from ascend_ops.creation import dtypes
from ascend_ops.declaring import operator, public
from ascend_ops.kernels import view_copy
from ascend_ops.kernels.layout import broadcast_to
from ascend_ops.pointwise import dense, sample
from ascend_ops.quantization.casting import cast_codes
from ascend_sim import Tensor
from ascend_sim.authoring import C32, F16, F32, I4, DType, DTypeLike, Op, Operand, Out, as_dtype, invoke


@operator(
    "aclnnCast",
    "ops-math/math/cast",
    outputs=lambda infer, x, dtype: infer.tensor(x.shape, dtype),
    function="cast(input, dtype)",
    sample=lambda dtype: (sample(dtype), F16 if dtype in (F32, C32) else F32),
)
def _cast(op: Op, self: Operand, dtype: DType, out: Out) -> None:
    """Converts to another dtype.

    Floats round to nearest even. Into integers they truncate and NaN gives 0; they saturate into int32 and int64, and
    wrap into narrower ones. Before DAV_3510 the vendor promises int32 to int8 only inside (-2048, 1920), and float64
    to uint8 only from 0 up; we wrap. On DAV_2002 it promises float32 to int64 or uint8, and int64 to float32, only
    inside the range of int32. What overflow into an 8-bit float gives on a card is unknown. hifloat8 takes a tie away
    from zero, and float4 saturates.
    """
    op.check_dtype(self, dtypes.CAST_SOURCE)
    op.check_dtype(dtype, dtypes.CAST_TARGET, "dtype")
    op.check_rank(self)
    op.check_same_shape(self, out)
    op.require(out.dtype != I4 or self.is_contiguous, f"self is {self!r}; for an int4 output it must be contiguous")
    if not self.is_empty and not cast_codes(op, self, dtype, out):
        view_copy(op, dense(op, self, dtype), out)


@operator("aclnnInplaceCopy", "ops-math/conversion/view_copy/op_api/aclnn_copy.cpp", function="copy_(input, src)")
def _copy(op: Op, self_ref: Out, src: Operand) -> None:
    """Copies src, cast and broadcast as needed. Its dtype list is the same on every SoC, unlike that of its doc.

    So it converts bfloat16 on AI CPU where the cores have none, and that is how `.half()` loads a bfloat16 checkpoint
    on Ascend910A. Older releases of torch_npu call aclnnCast for `.half()`, which refuses bfloat16 there.
    """
    op.check_dtype(self_ref, dtypes.COPY)
    op.check_dtype(src, dtypes.COPY)
    op.check_rank(self_ref, src)
    if op.check_broadcast(self_ref, src) != self_ref.shape:
        op.refuse(f"src has shape {list(src.shape)}; it must broadcast to selfRef's, {list(self_ref.shape)}")
    if self_ref.is_empty:
        return
    x = dense(op, src, self_ref.dtype)
    if x.shape != self_ref.shape:
        x = broadcast_to(op, x, self_ref.shape, "src is smaller than selfRef")
    view_copy(op, x, self_ref)


@public
def to(input: Tensor, dtype: DTypeLike) -> Tensor:
    """`input` itself if it has this dtype."""
    result: Tensor = input if require_tensor(input).dtype == as_dtype(dtype) else invoke("aclnnCast", input, dtype)
    return result


@public
def clone(input: Tensor) -> Tensor:
    """A contiguous copy."""
    return tensor_from("aclnnInplaceCopy", require_tensor(input).device.empty(input.shape, input.dtype), input)


@public
def contiguous(input: Tensor) -> Tensor:
    """`input` itself if it is contiguous."""
    return input if require_tensor(input).spec.is_contiguous else clone(input)
