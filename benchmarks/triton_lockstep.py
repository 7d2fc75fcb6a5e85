"""How much faster a Triton kernel runs in lockstep than program by program, and what a launch costs without values."""

from measure import best_times, report  # isort: skip

import os
import sys

import torch
import triton
import triton.language as tl

import ascend_sim.torch

FEW_ROWS, ROWS, CORES = 160, 8192, 40
HEADS, HALF = 9, 32


@triton.jit
def rotate(x, angles, positions, rows, HEADS: tl.constexpr, HALF: tl.constexpr, BLOCK: tl.constexpr):
    """Rotary embedding as serving engines write it: a core takes every so many rows, and the heads are padded."""
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0)):
        columns, heads = tl.arange(0, HALF), tl.arange(0, BLOCK)[:, None]
        angle = angles + tl.load(positions + row) * 2 * HALF + columns
        cos, sin = tl.load(angle).to(tl.float32), tl.load(angle + HALF).to(tl.float32)
        at, used = x + (row * HEADS + heads) * 2 * HALF + columns[None, :], heads < HEADS
        low, high = tl.load(at, used, 0).to(tl.float32), tl.load(at + HALF, used, 0).to(tl.float32)
        tl.store(at, low * cos - high * sin, used)
        tl.store(at + HALF, high * cos + low * sin, used)


def main():
    ascend_sim.torch.enable("Ascend910B3")
    x = torch.randn(ROWS, HEADS, 2 * HALF).bfloat16().npu()
    angles, positions = torch.rand(ROWS, 2 * HALF).bfloat16().npu(), torch.randperm(ROWS).npu()

    def launch(rows):
        rotate[(CORES,)](x, angles, positions, rows, HEADS, HALF, 64)

    def running(rows, lockstep):
        def run():
            os.environ["ASCEND_SIM_TRITON_LOCKSTEP"] = str(int(lockstep))
            launch(rows)
            torch.npu.synchronize()

        return run

    def capturing():
        with torch.npu.graph(torch.npu.NPUGraph()):
            for _ in range(100):
                launch(ROWS)

    slow, fast, captured = best_times(running(FEW_ROWS, False), running(ROWS, True), capturing, rounds=3)
    slow, fast, captured = slow / FEW_ROWS, fast / ROWS, captured / 100
    each = f"{fast * 1e6:.1f} us against {slow * 1e6:.0f} us: {slow / fast:.0f} times as fast"
    met = report("a row in lockstep / a row in order", 100 * fast / slow, 1, each, "%")
    report("a captured launch / one row in order", captured / slow, detail=f"{captured * 1e6:.0f} us")
    return met


if __name__ == "__main__":
    sys.exit(not main())
