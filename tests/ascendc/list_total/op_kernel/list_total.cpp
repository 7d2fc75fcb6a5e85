// Each core sums one tensor of a list. Core 0 then stores FACTOR * (all sums) + offset + bias, and counts the call.
#include "kernel_operator_list_tensor_intf.h"
#include "list_total_keys.h"

using namespace AscendC;

template <typename T, int FACTOR>
__global__ __aicore__ void list_total(GM_ADDR x, GM_ADDR bias, GM_ADDR offsets, GM_ADDR calls, GM_ADDR total,
                                      GM_ADDR callsOut, GM_ADDR workspace, GM_ADDR tiling) {
    REGISTER_TILING_DEFAULT(ListTotalTiling);
    GET_TILING_DATA(data, tiling);
    uint64_t shape[1];
    TensorDesc<T> item;
    item.SetShapeAddr(shape);
    ListTensorDesc(x).GetDesc(item, GetBlockIdx());
    T sum = 0, *sums = (__gm__ T*)GetUserWorkspace(workspace);
    for (uint64_t i = 0; i < item.GetShape(0); ++i) sum += item.GetDataPtr()[i];
    sums[GetBlockIdx() + (data.bug == 1)] = sum;  // past the workspace, with that bug
    SyncAll();
    if (GetBlockIdx() > 0) return;
    for (int64_t core = 1; core < GetBlockNum(); ++core) sum += sums[core];
    *(__gm__ T*)total = FACTOR * sum + data.offset + ((__gm__ int64_t*)offsets)[1] + (bias ? *(__gm__ T*)bias : 0);
    *(__gm__ int32_t*)callsOut = *(__gm__ int32_t*)calls + 1;
}
