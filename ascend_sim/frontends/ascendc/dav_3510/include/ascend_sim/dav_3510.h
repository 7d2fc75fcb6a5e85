// What DAV_3510 adds to Ascend C.
#pragma once

#include "control.h"
#include "small_numbers.h"
#include "tuples.h"

#include "registers/arithmetic.h"
#include "registers/inner_names.h"
#include "registers/loads.h"
#include "registers/masks.h"
#include "registers/movement.h"
#include "registers/stores.h"

#include "simt/atomics.h"
#include "simt/math.h"
#include "simt/threads.h"
#include "simt/warps.h"

#include "tensors/copies.h"
#include "tensors/instructions.h"
#include "tensors/random.h"

#define __simd_callee__
#define __simt_callee__
#define __simt_vf__
#define __no_simd_vf_fusion__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define LAUNCH_BOUND(...)
#define __VEC_SCOPE__ if (::ascend_sim::registers::Scope ascend_sim_scope; true)

// These stay in the text, for rewriting.py.
#undef __ubuf__
#define __ubuf__ __ubuf__
#define __simd_vf__ __simd_vf__
