"""What jobs do when they start, as one rank of a large world. Prints what it saw as JSON."""

import json
import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
os.environ["WORLD_SIZE"], world = "2", os.environ["WORLD_SIZE"]  # as a launcher would
with pytest.raises(ValueError, match="starts as rank 9 of 2, but --world plays rank 9 of 1024"):
    dist.init_process_group("hccl")
os.environ["WORLD_SIZE"] = world
dist.init_process_group("hccl")
size = dist.get_world_size()
seen = {"rank": dist.get_rank(), "size": size, "device": torch.npu.current_device()}

count = torch.tensor([3], device="npu")
dist.all_reduce(count)
seen["count"] = count.item()
dist.barrier()
dist.barrier(dist.new_group(backend="gloo"))
mesh = init_device_mesh("npu", (size // 8, 8), mesh_dim_names=("data", "tensor"))
names = [None] * 8
dist.all_gather_object(names, "alike", mesh.get_group("tensor"))
seen["names"] = names

with torch.device("npu"):
    model, small = (
        nn.Sequential(nn.Linear(4096, 16384, bias=False), nn.Linear(16384, 4096, bias=False)),
        nn.Linear(8, 8),
    )
parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
fully_shard(model, mesh=mesh["data"])
model(torch.ones(512, 4096, device="npu")).sum().backward()
seen["gradient"] = list(model[0].weight.grad.to_local().shape)
nn.parallel.DistributedDataParallel(small)(torch.ones(2, 8, device="npu")).sum().backward()

experts = dist.new_group(range(64))._get_backend(torch.device("npu")).get_hccl_comm_name(9), 64, 9, 256
x, ids = torch.ones(16, 7168, device="npu").half(), torch.ones(16, 8, dtype=torch.int32, device="npu")
rows, _, notes, _, ends, *_ = torch.ops.npu.npu_moe_distribute_dispatch_v2(x, ids, *experts)
torch.ops.npu.npu_moe_distribute_combine_v2(rows, ids, notes, ends, ids.float(), *experts)
links = (os.readlink(file) for file in list(Path("/proc/self/fd").glob("*")) if file.exists())
seen["sockets"] = sum(link.startswith("socket:") for link in links)
dist.destroy_process_group()
print(json.dumps(seen))
