// What the vendor's build gives the kernel of an operator folder. operators/specializing.py fills in the rest.
#pragma once

#include <kernel_operator.h>

// Macros, because kernels test them with #if.
#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_COMPLEX64 16
#define DT_COMPLEX128 17
#define DT_BF16 27
#define DT_UNDEFINED 28
#define DT_INT4 29
#define DT_UINT1 30
#define DT_COMPLEX32 33
#define DT_HIFLOAT8 34
#define DT_FLOAT8_E5M2 35
#define DT_FLOAT8_E4M3FN 36
#define DT_FLOAT8_E8M0 37
#define DT_FLOAT4_E2M1 40
#define DT_FLOAT4_E1M2 41

#define C_DT_FLOAT DT_FLOAT
#define C_DT_FLOAT16 DT_FLOAT16
#define C_DT_INT8 DT_INT8
#define C_DT_INT32 DT_INT32
#define C_DT_UINT8 DT_UINT8
#define C_DT_INT16 DT_INT16
#define C_DT_UINT16 DT_UINT16
#define C_DT_UINT32 DT_UINT32
#define C_DT_INT64 DT_INT64
#define C_DT_UINT64 DT_UINT64
#define C_DT_DOUBLE DT_DOUBLE
#define C_DT_BOOL DT_BOOL
#define C_DT_COMPLEX64 DT_COMPLEX64
#define C_DT_COMPLEX128 DT_COMPLEX128
#define C_DT_BF16 DT_BF16
#define C_DT_UNDEFINED DT_UNDEFINED
#define C_DT_INT4 DT_INT4
#define C_DT_UINT1 DT_UINT1
#define C_DT_COMPLEX32 DT_COMPLEX32
#define C_DT_HIFLOAT8 DT_HIFLOAT8
#define C_DT_FLOAT8_E5M2 DT_FLOAT8_E5M2
#define C_DT_FLOAT8_E4M3FN DT_FLOAT8_E4M3FN
#define C_DT_FLOAT8_E8M0 DT_FLOAT8_E8M0
#define C_DT_FLOAT4_E2M1 DT_FLOAT4_E2M1
#define C_DT_FLOAT4_E1M2 DT_FLOAT4_E1M2

#define FORMAT_NCHW 0
#define FORMAT_NHWC 1
#define FORMAT_ND 2
#define FORMAT_NC1HWC0 3
#define FORMAT_FRACTAL_Z 4
#define FORMAT_NDHWC 27
#define FORMAT_FRACTAL_NZ 29
#define FORMAT_NCDHW 30
#define FORMAT_NDC1HWC0 32

#define C_FORMAT_NCHW FORMAT_NCHW
#define C_FORMAT_NHWC FORMAT_NHWC
#define C_FORMAT_ND FORMAT_ND
#define C_FORMAT_NC1HWC0 FORMAT_NC1HWC0
#define C_FORMAT_FRACTAL_Z FORMAT_FRACTAL_Z
#define C_FORMAT_NDHWC FORMAT_NDHWC
#define C_FORMAT_FRACTAL_NZ FORMAT_FRACTAL_NZ
#define C_FORMAT_NCDHW FORMAT_NCDHW
#define C_FORMAT_NDC1HWC0 FORMAT_NDC1HWC0

namespace ascend_sim {
// It is one access of the scalar unit. A structure may be longer than the data, if the host used another.
void read_tiling(const void* source, void* target, uint64_t bytes, Site site = Site());
}  // namespace ascend_sim

#define __bf16 bfloat16_t
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key) + 0 * 0UL)  // the zeros mark it for specializing.py
#define REGISTER_NONE_TILING
#undef KERNEL_TASK_TYPE_DEFAULT
#define KERNEL_TASK_TYPE_DEFAULT(type) ASCEND_SIM_CORES(default, type)
#define KERNEL_TASK_TYPE(key, type) ASCEND_SIM_CORES(key, type)

#define GET_TILING_DATA_WITH_STRUCT(Type, name, source) \
    Type name;                                          \
    ::ascend_sim::read_tiling(source, const_cast<void*>(static_cast<const void*>(&name)), sizeof name);
#define GET_TILING_DATA(name, source) GET_TILING_DATA_WITH_STRUCT(ASCEND_SIM_TILING, name, source)
#define GET_TILING_DATA_MEMBER(Type, member, name, source) \
    GET_TILING_DATA_WITH_STRUCT(decltype(Type::member), name, source + offsetof(Type, member))
#define __tiling_data_ptr__
#define GET_TILING_DATA_PTR_WITH_STRUCT(Type, name, source) Type* name = reinterpret_cast<Type*>(source);
