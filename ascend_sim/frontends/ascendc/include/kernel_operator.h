// Ascend C for ascend-sim, which is independent of Huawei. This is not the vendor's header.
#pragma once

#include "ascend_sim/keywords.h"
#include "ascend_sim/launch.h"

#include "ascend_sim/allocator.h"
#include "ascend_sim/copies.h"
#include "ascend_sim/cube.h"
#include "ascend_sim/debugging.h"
#include "ascend_sim/queues.h"
#include "ascend_sim/scalar.h"
#include "ascend_sim/synchronization.h"
#include "ascend_sim/system.h"
#include "ascend_sim/tensor_lists.h"
#include "ascend_sim/tensors.h"
#include "ascend_sim/traits.h"

#include "ascend_sim/vector_arithmetic.h"
#include "ascend_sim/vector_cast.h"
#include "ascend_sim/vector_movement.h"
#include "ascend_sim/vector_reductions.h"
#include "ascend_sim/vector_selection.h"
#include "ascend_sim/vector_sorting.h"

#include "ascend_sim/intrinsics.h"
#include "ascend_sim/library_math.h"
#include "ascend_sim/library_rows.h"

#if __NPU_ARCH__ == 3510
#include <ascend_sim/dav_3510.h>
#endif
