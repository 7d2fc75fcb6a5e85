"""Under `ascend-sim run --world`, torch.distributed starts without meeting anyone, and opens no socket."""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch.distributed

from ascend_sim.frontends.torch import compat_distributed
from ascend_sim.frontends.torch.session import session
from ascend_sim.watching.job import Job


def apply(job: Job) -> None:
    dist: Any = torch.distributed

    def meet_nobody(url: str, **_: Any) -> Iterator[tuple[Any, int, int]]:
        asked = dict(parse_qsl(urlparse(url).query))
        rank, world = (int(asked.get(name) or os.environ[name.upper()]) for name in ("rank", "world_size"))
        if (rank, world) != (job.rank, job.world):
            raise ValueError(
                f"this process starts as rank {rank} of {world}, but --world plays rank {job.rank} of {job.world}; "
                "run the script itself, with no launcher, and let it read RANK and WORLD_SIZE"
            )
        yield dist.HashStore(), rank, world

    def on_gloo_group() -> None:
        session.add_to_verdict("under --world, gloo takes no time, and its reductions leave their tensors as they are")

    compat_distributed.replace_rendezvous(meet_nobody)
    compat_distributed.replace_gloo(on_gloo_group)
