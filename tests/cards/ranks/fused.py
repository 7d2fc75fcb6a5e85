"""Kernels that also communicate, against what every rank works out on the CPU."""

import pytest
import torch
import torch.distributed as dist
import torch_npu
from cases import RANK, SIZE, job, run

from ascend_sim import AclError
from ascend_sim.frontends.torch.session import session

RANKS, EXPERTS, K, WIDTH = range(SIZE), 3 * SIZE, 2, 64


def name():
    return dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(RANK)


def of(rank, *shape, dtype=torch.float16):
    """Small whole numbers, whose sums are exact."""
    return torch.randint(-2, 3, shape, generator=torch.Generator().manual_seed(rank + sum(shape))).to(dtype)


def same(got, expected):
    torch.testing.assert_close(got.cpu(), expected.to(got.dtype), rtol=0, atol=0)


def case_products_with_their_collectives():
    x, weight, bias = of(RANK, 8, 256).npu(), of(RANK, 16, 256).npu().t(), of(0, 16)
    total = sum(of(rank, 8, 256).float() @ of(rank, 16, 256).float().t() for rank in RANKS)
    with session.device.profile() as trace:
        reduced = torch_npu.npu_mm_all_reduce_base(x.view(2, 4, 256), weight, name(), bias=bias.npu())
        scattered = torch_npu.npu_mm_reduce_scatter_base(x, weight, name(), SIZE)
        product, gathered = torch_npu.npu_all_gather_base_mm(x, weight, name(), SIZE)
    types = [task.type for task in trace.tasks.itertuples() if task.kind != "copy"]
    assert types == ["MatmulAllReduce", "MatmulReduceScatter", "AllGatherMatmul"], types
    same(reduced, (total + SIZE * bias).view(2, 4, 16))
    same(scattered, total.chunk(SIZE)[RANK])
    same(gathered, rows := torch.cat([of(rank, 8, 256) for rank in RANKS]))
    same(product, rows.float() @ of(RANK, 16, 256).float().t())


def case_int8_rows_travel_with_their_scales():
    x, weight = of(RANK, 4, 256, dtype=torch.int8), of(0, 256, 16, dtype=torch.int8)
    scales = {"x1_scale": torch.full((4, 1), RANK + 1.0).npu(), "x2_scale": torch.full((1, 16), 0.5).npu()}
    more = {"comm_mode": "aiv", "output_dtype": torch.float16, **scales}
    parts = [of(rank, 4, 256).float() @ weight.float() * (rank + 1) / 2 for rank in RANKS]
    same(torch_npu.npu_all_gather_base_mm(x.npu(), weight.npu(), name(), SIZE, **more)[0], torch.cat(parts))
    same(
        torch_npu.npu_mm_reduce_scatter_base(x.npu(), weight.npu(), name(), SIZE, **more), sum(parts).chunk(SIZE)[RANK]
    )


def choices(rank, tokens):
    return torch.rand(tokens, EXPERTS, generator=torch.Generator().manual_seed(rank)).topk(K).indices.int()


def layer(dispatch, combine, tokens, quantised=False, active=None, **more):
    """Expert e multiplies by e + 1."""
    x, ids, shares = of(RANK, tokens[RANK], WIDTH), choices(RANK, tokens[RANK]), of(RANK, tokens[RANK], K).float()
    if active:
        more["x_active_mask"] = (torch.arange(len(x)) < active).npu()
    group = name(), SIZE, RANK, EXPERTS
    rows, scales, notes, counts, ends, *_ = dispatch(x.npu(), ids.npu(), *group, quant_mode=2 * quantised, **more)
    local = range(3 * RANK, 3 * RANK + 3)
    due = [
        [of(r, tokens[r], WIDTH)[:active][(choices(r, tokens[r])[:active] == e).any(1)] for r in RANKS] for e in local
    ]
    assert counts.tolist() == [sum(map(len, parts)) for parts in due]
    rows = (rows * scales[:, None]).half() if quantised else rows
    arrived = torch.cat([part for parts in due for part in parts])
    torch.testing.assert_close(rows[: len(arrived)].cpu(), arrived, rtol=0, atol=0.01 * quantised)
    factors = torch.stack([torch.eye(WIDTH) * (e + 1) for e in local]).half().npu()
    settings = {"group_list": counts, "split_item": 2, "group_type": 0, "group_list_type": 1}
    rows = torch_npu.npu_grouped_matmul([rows], [factors], **settings)[0]
    out = combine(rows, ids.npu(), notes, ends, shares.npu(), *group, **more)
    expected = (x * (shares * (ids + 1)).sum(1, keepdim=True)).half()
    torch.testing.assert_close(out[:active].cpu(), expected[:active], rtol=0.02 * quantised, atol=0.1 * quantised)


def case_tokens_reach_their_experts_and_come_back():
    second = torch_npu.npu_moe_distribute_dispatch_v2, torch_npu.npu_moe_distribute_combine_v2
    layer(torch_npu.npu_moe_distribute_dispatch, torch_npu.npu_moe_distribute_combine, [5] * SIZE)
    layer(*second, [5] * SIZE, active=3)
    layer(*second, [rank + 1 for rank in RANKS], quantised=True, global_bs=SIZE * SIZE)


def case_the_limits_of_fused_kernels():
    def dispatch(tokens, width, group=None, **more):
        x, ids = of(0, tokens, width).npu(), choices(0, tokens).npu()
        torch_npu.npu_moe_distribute_dispatch_v2(x, ids, group or name(), SIZE, RANK, EXPERTS, **more)

    for reason, call in {
        "257 tokens": lambda: dispatch(257, 32),
        "48 elements": lambda: dispatch(2, 48),
        "no group is named": lambda: dispatch(2, 32, "other"),
        "HCCL_BUFFSIZE is too small": lambda: dispatch(2, 7168, global_bs=4096),
        "256 to 65534": lambda: torch_npu.npu_all_gather_base_mm(
            of(0, 4, 255).npu(), of(0, 255, 4).npu(), name(), SIZE
        ),
    }.items():
        with pytest.raises(AclError, match=reason):
            call()
    dispatch(256, 32)


with job("fused", "hccl"):
    run(globals())
