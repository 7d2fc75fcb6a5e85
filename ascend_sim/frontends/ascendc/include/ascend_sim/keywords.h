// What the vendor's compiler adds to C++.
#pragma once

#include "machine.h"
#include "numbers.h"

#define __global__
#define __aicore__
#define __host__
#define __host_aicore__
#define __forceinline__ inline
#define __schedmode__(mode)
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __kfc_workspace__
#define __sync_alias__
#define __check_sync_alias__

// Every address space is the host's. Accesses are told apart by their addresses.
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __local_mem__
#define GM_ADDR uint8_t*

// rewriting.py turns this mark into a call of declare_cores at the start of the kernel's body.
#define __mix__(cubes, vectors) __attribute__((section(".text.ascend_sim_cores." #cubes "." #vectors)))
#define __vector__ __mix__(0, 1)
#define __cube__ __mix__(1, 0)

#define KERNEL_TYPE_AIV_ONLY 0, 1
#define KERNEL_TYPE_AIC_ONLY 1, 0
#define KERNEL_TYPE_MIX_AIV_1_0 0, 1
#define KERNEL_TYPE_MIX_AIC_1_0 1, 0
#define KERNEL_TYPE_MIX_AIC_1_1 1, 1
#define KERNEL_TYPE_MIX_AIC_1_2 1, 2
#define KERNEL_TYPE_AICORE 0, 1
#define KERNEL_TYPE_MIX_VECTOR_CORE 0, 1
#define KERNEL_TASK_TYPE_DEFAULT(type) ::ascend_sim::declare_cores(type)

// One build serves both kinds of core, so these are known only when the kernel runs.
#define g_coreType (::ascend_sim::identity.core_type)
#define ASCEND_IS_AIC (g_coreType == ::AscendC::AIC)
#define ASCEND_IS_AIV (g_coreType == ::AscendC::AIV)

#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

// Not macros, because programs give these names to variables of their own.
inline const int64_t& block_idx = ::ascend_sim::identity.block;
inline const int64_t& block_num = ::ascend_sim::identity.blocks;
