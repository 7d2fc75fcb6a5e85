/* Written for ascend-sim, which is independent of Huawei. This is not the vendor's header. */
#include "../tiling/platform/platform_ascendc.h"
