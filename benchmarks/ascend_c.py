"""How long an Ascend C kernel takes to run with all checks on, and a small program to build."""

from measure import best_times, report  # isort: skip

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import ascend_sim
from ascend_sim.frontends.ascendc.loading import load_kernels
from ascend_sim.frontends.capi.sdk import build_sdk

ELEMENTS, TILE, CORES = 1 << 20, 4096, 32
KERNEL = """\
#include "kernel_operator.h"
using namespace AscendC;

template <typename T>
__global__ __aicore__ void add(__gm__ T* x, __gm__ T* y, __gm__ T* z, int64_t total, uint32_t tile) {
    TPipe pipe;
    TQue<TPosition::VECIN, 2> xs, ys;
    TQue<TPosition::VECOUT, 2> zs;
    GlobalTensor<T> xGm, yGm, zGm;
    xGm.SetGlobalBuffer(x), yGm.SetGlobalBuffer(y), zGm.SetGlobalBuffer(z);
    pipe.InitBuffer(xs, 2, tile * sizeof(T)), pipe.InitBuffer(ys, 2, tile * sizeof(T));
    pipe.InitBuffer(zs, 2, tile * sizeof(T));
    for (int64_t at = GetBlockIdx() * tile; at < total; at += GetBlockNum() * tile) {
        auto a = xs.AllocTensor<T>(), b = ys.AllocTensor<T>(), c = zs.AllocTensor<T>();
        DataCopy(a, xGm[at], tile), DataCopy(b, yGm[at], tile);
        xs.EnQue(a), ys.EnQue(b);
        Add(c, xs.DeQue<T>(), ys.DeQue<T>(), tile);
        zs.EnQue(c), xs.FreeTensor(a), ys.FreeTensor(b);
        DataCopy(zGm[at], zs.DeQue<T>(), tile);
        zs.FreeTensor(c);
    }
}
"""
MAIN = """\
#include "acl/acl.h"
int main() {{
    float* x;
    aclInit(nullptr), aclrtSetDevice(0), aclrtMalloc((void**)&x, 4096, ACL_MEM_MALLOC_HUGE_FIRST);
    add<float><<<{blocks}, nullptr, nullptr>>>(x, x, x, 1024, 64);
}}
"""


def running(work):
    (source := work / "add.asc").write_text(KERNEL)
    met = []
    with ascend_sim.open_device("Ascend910B3") as npu:
        kernels = load_kernels(source, ["add<float>", "add<half>"], npu.soc)
        for kernel, dtype in zip(kernels.values(), (np.float32, np.float16), strict=True):
            x, y, z = np.random.default_rng(0).standard_normal((3, ELEMENTS)).astype(dtype)
            tensors = [npu.tensor(each) for each in (x, y, z)]

            def ours(kernel=kernel, tensors=tensors):
                kernel.launch(npu, CORES, *tensors, ELEMENTS, TILE)
                npu.synchronize()

            simulated, plain = best_times(ours, lambda x=x, y=y, z=z: np.add(x, y, out=z))
            assert np.array_equal(tensors[2].numpy(), z)
            what = f"adding a million {np.dtype(dtype)} / numpy"
            met.append(report(what, simulated / plain, 200, f"{simulated * 1000:.0f} ms"))
    return all(met)


def seconds_of(*command):
    """The processor time of its processes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def building(work):
    bisheng = build_sdk(work / "toolkit").root / "bin/bisheng"
    (plain := work / "plain.cpp").write_text("#include <vector>\n#include <iostream>\nint main() {}\n")
    ours, theirs = [], []
    for blocks in range(1, 6):  # each build has new text, so none comes from the cache
        (source := work / "main.asc").write_text(KERNEL + MAIN.format(blocks=blocks))
        ours.append(seconds_of(bisheng, source, "-o", work / "main", "--npu-arch=dav-2201"))
        theirs.append(seconds_of("g++", plain, "-o", work / "plain"))
    return report(
        "building a small program / <vector> and <iostream>", min(ours) / min(theirs), 5, f"{min(ours):.2f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not all([running(Path(folder)), building(Path(folder))]))
