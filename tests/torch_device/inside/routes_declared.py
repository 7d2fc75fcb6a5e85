"""Routes that come from the operators' declarations."""

import itertools

import pytest
import torch

import ascend_sim.torch

ascend_sim.torch.enable()

from ascend_sim.frontends.torch import tensors  # noqa: E402
from ascend_sim.frontends.torch.routes import declared, repeats  # noqa: E402
from ascend_sim.planning.registry import declared_routes  # noqa: E402


def test_every_declared_route_fits_its_entry_points():
    for route, entry_points in declared_routes().items():
        aten, _, passed = route.removesuffix(")").partition("(")
        assert declared._implementation(aten, passed, entry_points)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0, 3), (4, 1, 0), (2, 1, 3, 5), (1, 2, 3, 4, 5)])
def test_a_new_output_is_described_as_it_will_be_when_it_is_an_input(shape):
    for dtype in torch.bool, torch.bfloat16, torch.complex64:
        tensor, simulated = tensors.Blank.of(shape, dtype).allocate()
        assert (tensor.dtype, tensor.stride()) == (dtype, torch.empty(shape).stride())
        again = tensors.as_simulated(tensor)
        assert (simulated.buffer, simulated.spec.key) == (again.buffer, again.spec.key)


def test_lists_that_differ_in_one_thing_do_not_share_their_output():
    parts = [torch.arange(6.0).view(2, 3), torch.ones(2, 3).half(), torch.ones(3, 3), torch.ones(2, 4)]
    lists = [chosen for count in (1, 2, 3) for chosen in itertools.product(parts, repeat=count)]
    for chosen, dim in itertools.product([*lists, parts[:1] * 17, parts[:1] * 18], (0, 1)):
        on_device = [part.npu() for part in chosen]
        if len({part.size(1 - dim) for part in chosen}) == 1:
            torch.testing.assert_close(torch.cat(on_device, dim).cpu(), torch.cat(chosen, dim))
        else:
            with pytest.raises(RuntimeError):
                torch.cat(on_device, dim)


def test_a_repeated_call_gets_its_own_tensors_and_settings():
    """Each call differs from one before it in a single thing. The second round repeats them all, with other values."""
    calls = [
        *(lambda x, y, n=n: x.int() + n for n in (1, 1.0, True, 2)),
        *(lambda x, y, n=n: 1 / (x * n) for n in (0.0, -0.0)),
        *(lambda x, y, n=n: torch.sub(x, y, alpha=n) for n in (1, 2)),
        *(lambda x, y, d=d: x.sum(d) for d in ([0], [1], [0, 1])),
        *(lambda x, y, t=t: x.sum(0, dtype=t) for t in (torch.float16, torch.int32)),
        lambda x, y: y - x,
        lambda x, y: x - x,
        lambda x, y: x.T - y,
        lambda x, y: x[1:] - y[:2],
        lambda x, y: x.half() - y,
        lambda x, y: x * y[0, 0].cpu(),
        lambda x, y: torch.where(x > y, x, 2.0),  # the number is uploaded
        lambda x, y: torch.max(x, 0).values,
    ]
    for seed in 0, 1:
        x, y = torch.randint(1, 50, (2, 3, 3), generator=torch.Generator().manual_seed(seed)).float()
        before = dict(repeats.known_calls)
        for call in calls:
            torch.testing.assert_close(call(x.npu(), y.npu()).cpu(), call(x, y))
    assert before and repeats.known_calls == before


def test_a_repeated_call_follows_the_default_dtype():
    x = torch.arange(1, 4).npu()
    try:
        for dtype in torch.float32, torch.float16, torch.float32:
            torch.set_default_dtype(dtype)
            assert (x * 1.5).dtype == dtype
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_repeated_call_reads_a_number_from_the_device_again():
    x = torch.ones(2).npu()
    for number in 2.0, 3.0:
        assert declared.invoke("aclnnMuls", x, torch.tensor(number).npu()).tolist() == [number] * 2


def test_a_repeated_call_keeps_no_list_of_its_caller():
    x, axes = torch.ones(2, 3).npu(), [0]
    for _ in range(2):
        declared.invoke("aclnnReduceSum", x, axes, False, torch.float32)
        axes[0] = 1
    assert declared.invoke("aclnnReduceSum", x, [0], False, torch.float32).tolist() == [2.0] * 3
