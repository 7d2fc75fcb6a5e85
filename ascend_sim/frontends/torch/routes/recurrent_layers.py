"""Whole LSTM and GRU layers, and packed sequences, which on a card keep their padding."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.compat import Function
from ascend_sim.frontends.torch.decompositions import noted
from ascend_sim.frontends.torch.error_codes import ErrCode, ops_error
from ascend_sim.frontends.torch.kernels import find, guarded, register
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.table import route, routed, stands_in
from ascend_sim.frontends.torch.session import session

#: op-plugin counts the parameters. So two layers or two directions also get aclnnLSTM, if they have no biases.
_ACLNN_LSTM_PARAMS = 4
_PACKED_ACLOP_LAYERS = 2


def _require(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(message + ops_error(ErrCode.PARAM))


def _composite(name: str) -> Callable[[Function], Function]:
    """For an operator that has no derivative: autograd follows what the function calls."""

    def decorate(function: Function) -> Function:
        routed.add(f"aten::{name}")
        for key in "PrivateUse1", "AutogradPrivateUse1":
            register(name, function, key)
        return function

    return decorate


def _forward(context: Any, entry_point: str, options: tuple[Any, ...], x: Tensor, *tensors: Tensor) -> Any:
    """`tensors` are the first states and the parameters. `options` are the other inputs of the entry point."""
    count = 2 if entry_point == "aclnnLSTM" else 1
    states, params = list(tensors[:count]), list(tensors[count:])
    y, *rest = invoke(entry_point, x, params, states if count == 2 else states[0], *options)
    kept = [torch.stack(each) for each in rest[count:] if each]
    context.entry_point, context.options, context.counts = entry_point, options, (count, len(tensors))
    context.save_for_backward(x, *tensors, *kept)
    context.set_materialize_grads(False)
    return y, *rest[:count]


def _backward(context: Any, dy: Tensor | None, *last: Tensor | None) -> Any:
    (x, *tensors), (count, inputs) = context.saved_tensors, context.counts
    states, params, kept = tensors[:count], tensors[count:inputs], [list(each.unbind()) for each in tensors[inputs:]]
    _require(kept, "a recurrent layer in eval mode keeps no gates, so it has no gradient; call train() on it")
    sizes, has_bias, layers, _, _, bidirectional, batch_first = context.options
    if dy is None and (count == 1 or sizes is not None):
        dy = x.new_zeros((*x.shape[:-1], states[0].shape[2] * (1 + bidirectional)))
    if count == 1:
        dh = torch.zeros_like(states[0]) if last[0] is None else last[0]
        options = None, has_bias, layers, bidirectional, batch_first
        *grads, of_params = invoke("aclnnGRUBackward", x, params, states[0], dy, dh, *kept, *options)
        return None, None, *grads, *of_params
    if sizes is not None and dy is not None:
        stands_in("lstm.data", "a gradient of 2 dimensions", "op-plugin's of 3, which aclnnLstmBackward may refuse")
        dy = dy.reshape(len(x), -1)
    *grads, of_params = invoke("aclnnLstmBackward", x, states, params, dy, *last, *kept, *context.options, None)
    return None, None, *grads, *of_params


class RecurrentLayers(torch.autograd.Function):
    forward = staticmethod(_forward)
    backward: Any = staticmethod(once_differentiable(guarded("npu::recurrent_layers_backward", _backward)))


def _layers(entry_point: str, options: tuple[Any, ...], *tensors: Tensor) -> Any:
    node: Any = RecurrentLayers
    return node.apply(entry_point, options, *tensors)


def _suits_aclnn(x: Tensor, *others: Tensor) -> bool:
    """Before Atlas A2, the entry points have no kernel, and torch_npu by default compiles its operators."""
    floats = {tensor.dtype for tensor in (x, *others) if tensor.is_floating_point()}
    is_mixed = x.is_floating_point() and len(floats) > 1
    return session.has("a2_kernels") and torch.bfloat16 not in floats and not is_mixed


def _as_aclop(name: str, *arguments: Any) -> Any:
    """PyTorch's pieces stand in for the aclop kernel."""
    pieces = noted(f"aten::{name.partition('.')[0]}", compat.call_kernel)
    return pieces(find(name), "CompositeImplicitAutograd", *arguments)


@_composite("gru.input")
def _gru(x: Tensor, hx: Tensor, params: Sequence[Tensor], *options: Any) -> Any:
    if not _suits_aclnn(x, hx, *params):
        return _as_aclop("gru.input", x, hx, params, *options)
    return _layers("aclnnGRU", (None, *options), x, hx, *params)


def _suits_aclnn_lstm(x: Tensor, hx: Sequence[Tensor], params: Sequence[Tensor]) -> bool:
    _require(len(hx) == 2, f"lstm needs two first states, h and c, but got {len(hx)}")
    return len(params) == _ACLNN_LSTM_PARAMS and _suits_aclnn(x, *hx, *params)


@_composite("lstm.input")
def _lstm(x: Tensor, hx: Sequence[Tensor], params: Sequence[Tensor], *options: Any) -> Any:
    if not _suits_aclnn_lstm(x, hx, params):
        return _as_aclop("lstm.input", x, hx, params, *options)
    return _layers("aclnnLSTM", (None, *options), x, *hx, *params)


@_composite("lstm.data")
def _packed_lstm(rows: Tensor, sizes: Tensor, hx: Sequence[Tensor], params: Sequence[Tensor], *options: Any) -> Any:
    """torch_npu's nn.LSTM moves the batch sizes to the device, and joins the first two axes of the output."""
    if sizes.is_cpu:
        y, *states = _packed_lstm(rows, sizes.to(rows.device), hx, params, *options)
        return y.flatten(0, 1), *states
    if _suits_aclnn_lstm(rows, hx, params):
        return _layers("aclnnLSTM", (sizes, *options, False), rows, *hx, *params)
    _require(options[1] <= _PACKED_ACLOP_LAYERS, "op-plugin gives no result for a packed LSTM of more than 2 layers")
    sizes, batch = sizes.cpu(), hx[0].shape[1]
    _require(len(rows) == len(sizes) * batch, f"{len(rows)} rows are not {len(sizes)} steps of {batch} sequences")
    used = (torch.arange(batch, device="cpu") < sizes[:, None]).flatten().nonzero()[:, 0].to(rows.device)
    y, *states = _as_aclop("lstm.data", rows.index_select(0, used), sizes, hx, params, *options)
    return y.new_zeros((len(rows), y.shape[1])).index_copy(0, used, y).unflatten(0, (len(sizes), batch)), *states


def _longer_than_each(lengths: Tensor, count: int) -> Tensor:
    """One more than the last place whose length exceeds 0, 1 and so on. It turns lengths into batch sizes, and back."""
    places = torch.arange(1, len(lengths) + 1, device="cpu")
    return ((lengths > torch.arange(count, device="cpu")[:, None]) * places).amax(1)


@route("_pack_padded_sequence")
def _pack(x: Tensor, lengths: Tensor, batch_first: bool) -> Any:
    """It drops only the steps after the longest sequence. PyTorch's gradient, which expects no padding, stays."""
    _require(x.ndim >= 2, f"the input needs at least 2 dimensions, but has {x.ndim}")
    _require(x.numel(), "Cannot pack empty tensors.")
    x = x.transpose(0, 1) if batch_first else x
    _require(lengths.shape == x.shape[1:2], f"lengths has shape {list(lengths.shape)}, for {x.shape[1]} sequences")
    _require(lengths.is_cpu and lengths.dtype == torch.int64, "lengths must be an int64 tensor on the CPU")
    _require(lengths[-1] > 0, "every length must be greater than 0")
    if (longest := int(lengths[0])) < len(x):
        x = x.index_select(0, torch.arange(longest, dtype=torch.int32, device="cpu").to(x.device))
    return x.contiguous().flatten(0, 1), _longer_than_each(lengths, len(x))


@_composite("_pad_packed_sequence")
def _pad(rows: Tensor, sizes: Tensor, batch_first: bool, padding_value: Any, total_length: int) -> Any:
    """Only a reshape: it uses neither the padding value nor the total length."""
    _require(sizes.ndim == 1 and len(sizes), "batch_sizes must be a vector that is not empty")
    _require(
        not 0 < total_length < len(sizes), f"total_length is {total_length}, but a sequence has {len(sizes)} steps"
    )
    sizes = sizes.cpu()
    batch = int(sizes[0])
    x = rows.reshape(len(sizes), batch, *rows.shape[1:])
    return (x.transpose(0, 1) if batch_first else x).contiguous(), _longer_than_each(sizes, batch)
