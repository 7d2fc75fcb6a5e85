#include "kernel_operator.h"

using namespace AscendC;

template <typename T>
__aicore__ inline void Clip(GM_ADDR x, GM_ADDR y, const SoftClipTiling& tiling) {
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inputs;
    TQue<TPosition::VECOUT, 1> outputs;
    pipe.InitBuffer(inputs, 2, tiling.tile * sizeof(T));
    pipe.InitBuffer(outputs, 2, tiling.tile * sizeof(T));
    GlobalTensor<T> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ T*)x);
    yGm.SetGlobalBuffer((__gm__ T*)y);

    for (int64_t at = GetBlockIdx() * tiling.tile; at < tiling.total; at += GetBlockNum() * tiling.tile) {
        const uint32_t count = tiling.total - at < tiling.tile ? tiling.total - at : tiling.tile;
        const DataCopyExtParams row(1, count * sizeof(T), 0, 0, 0);
        LocalTensor<T> in = inputs.AllocTensor<T>();
        DataCopyPad(in, xGm[at], row, {});
        inputs.EnQue(in);

        in = inputs.DeQue<T>();
        LocalTensor<T> out = outputs.AllocTensor<T>();
        Muls(in, in, static_cast<T>(1 / tiling.limit), count);
        Tanh(out, in, count);
        Muls(out, out, static_cast<T>(tiling.limit), count);
        inputs.FreeTensor(in);
        outputs.EnQue(out);

        out = outputs.DeQue<T>();
        DataCopyPad(yGm[at], out, row);
        outputs.FreeTensor(out);
    }
}

extern "C" __global__ __aicore__ void soft_clip(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
    GET_TILING_DATA(tilingData, tiling);
    if (TILING_KEY_IS(1)) Clip<DTYPE_X>(x, y, tilingData);
}
