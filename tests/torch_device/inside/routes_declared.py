"""Routes that come from the operators' declarations."""

import itertools

import pytest
import torch

import ascend_sim.torch

ascend_sim.torch.enable()

from ascend_sim.frontends.torch import tensors  # noqa: E402
from ascend_sim.frontends.torch.routes import declared  # noqa: E402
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
