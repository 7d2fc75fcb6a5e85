import pytest
import torch
import torch.nn.functional as F

import ascend_sim.torch
from ascend_sim import AclError
from tests.torch_device.inside.helpers import assert_close, watching

ascend_sim.torch.enable()
import torch_npu  # noqa: E402

torch.manual_seed(0)
X, WEIGHT, BIAS = torch.randn(3, 4), torch.randn(5, 4), torch.randn(5)


def with_gradients(function, device, *inputs):
    leaves = [x.to(device, copy=True).requires_grad_() for x in inputs]
    result = function(*leaves)
    return result, *torch.autograd.grad(result.square().sum(), leaves)


@pytest.mark.parametrize(
    ("ours", "theirs", "inputs"),
    [
        (lambda *x: torch_npu.npu_linear(*x), F.linear, (X, WEIGHT)),
        (lambda *x: torch_npu.npu_linear(*x), F.linear, (X, WEIGHT, BIAS)),
        (lambda x: torch_npu.npu_dtype_cast(x, torch.float16), torch.Tensor.half, (X,)),
    ],
)
def test_values_and_gradients(ours, theirs, inputs):
    with watching() as seen:
        assert_close(with_gradients(ours, "npu", *inputs), with_gradients(theirs, "cpu", *inputs), 1e-3)
    assert seen.not_checked == {}


def test_a_cast_to_hifloat8_needs_a_later_soc():
    with pytest.raises(AclError, match="hifloat8"):
        torch_npu.npu_dtype_cast(X.npu(), torch_npu.hifloat8)


def test_softmax_in_place_and_its_gradient():
    scores, grad = X.clone().requires_grad_(), torch.randn(3, 5)
    (scores.softmax(-1) @ WEIGHT.T).backward(grad)
    weights = torch_npu.npu_attn_softmax_(X.npu())
    assert_close(weights, X.softmax(-1))
    assert_close(torch_npu.npu_attn_softmax_backward_(weights, grad.npu(), WEIGHT.T.npu()), scores.grad)


def test_the_gradient_of_gelu():
    expected = torch.ops.aten.gelu_backward(X, X, approximate="tanh")
    assert_close(torch_npu.npu_gelu_backward(X.npu(), X.npu(), approximate="tanh"), expected, 1e-4)


def test_dropout_and_its_gradient_share_a_mask():
    x = torch.ones(256, device="npu", requires_grad=True)
    kept = torch_npu._npu_dropout(x, 0.5)[0]
    kept.sum().backward()
    assert (set(kept.tolist()), x.grad.tolist()) == ({0, 2}, kept.tolist())


def test_a_product_with_its_activation():
    with watching() as seen:
        assert_close(torch._addmm_activation(BIAS.npu(), X.npu(), WEIGHT.T.npu()), F.linear(X, WEIGHT, BIAS).relu())
    assert seen.not_checked == {}
