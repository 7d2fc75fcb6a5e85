/* Written for ascend-sim, which is independent of Huawei. This is not the vendor's header. */
#pragma once

#include "../ascend_sim/host/matmul_tiling.h"
#include "../ascend_sim/host/norm_tiling.h"
#include "../ascend_sim/host/softmax_tiling.h"
#include "../ascend_sim/host/temporary_sizes.h"
#include "platform/platform_ascendc.h"
