"""A product that is added to a float32 matrix."""

from ascend_ops.atb.declaring import HALVES, operation, require_a2, run_dense, specs
from ascend_sim.authoring import F32, Array, Chip, Engine, Kernel, Op, Operand, Out, as_product, widen, within_ulp


def _accumulate(chip: Chip, out: Array, x: Array, weight: Array, total: Array) -> None:
    chip.store(out, total + widen(x).swapaxes(-1, -2) @ widen(weight))


_ACCUMULATE = Kernel(
    "PpMatmulAccumAtomicKernel",
    engine=lambda *_: Engine.AI_CORE,
    compute=_accumulate,
    work=as_product(lambda out, x, *_: (out.size // (out.shape[-2] * out.shape[-1]), *out.shape[-2:], x.shape[-2])),
    fidelity=within_ulp(4, "a chosen tolerance: the order of the sum is the cube's", of_magnitudes=True),
)


@operation("atbLinearAccumulate", "linear", sample=lambda dtype: (*specs(dtype, (2, 4), (2, 4)), *specs(F32, (4, 4))))
def _linear_accumulate(op: Op, x: Operand, weight: Operand, accum_ref: Out) -> None:
    """Linear with transposeA and enAccum: adds the transposed x times the weight to accumRef."""
    require_a2(op, "a product that accumulates")
    op.check_dtype(x, HALVES)
    op.check_same_dtype(x, weight)
    op.check_dtype(accum_ref, {F32})
    op.check_rank(x, weight, least=2, most=3)
    op.check_shape(weight, (*x.shape[:-1], weight.shape[-1]))
    op.check_shape(accum_ref, (*x.shape[:-2], x.shape[-1], weight.shape[-1]))
    run_dense(op, _ACCUMULATE, [x, weight, accum_ref], [accum_ref])
