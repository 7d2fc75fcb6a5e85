/* Written for ascend-sim, which is independent of Huawei. This is not the vendor's header.
 * These calls label launches for the vendor's profiler. Here they succeed, and the trace does not show the labels. */
#ifndef ASCEND_SIM_ACL_PROF_H
#define ASCEND_SIM_ACL_PROF_H

#include "acl/acl_base.h"

#define ACL_PROF_EVENT_ATTR_VERSION 1
#define ACL_PROF_MESSAGE_TYPE_TENSOR_INFO 0
#define ACL_PROF_TENSOR_DATA_SHAPE_LEN 8

typedef struct aclprofTensor {
    uint32_t type, format, dataType, shapeDim;
    uint32_t shape[ACL_PROF_TENSOR_DATA_SHAPE_LEN];
} aclprofTensor;

typedef struct aclprofTensorInfo {
    uint64_t opNameId, opTypeId;
    uint32_t resv, tensorNum, kernelType, blockNums;
    void *stream;
    aclprofTensor *tensors;
} aclprofTensorInfo;

typedef struct aclprofEventAttributes {
    uint16_t version, size;
    uint32_t messageType;
    union {
        aclprofTensorInfo *tensorInfo;
    } message;
} aclprofEventAttributes;

static inline uint64_t aclprofStr2Id(const char *text) {
    uint64_t id = 0;
    while (text && *text) id = id * 131 + (unsigned char)*text++;
    return id;
}
static inline aclError aclprofRangePushEx(aclprofEventAttributes *attributes) {
    return attributes ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
static inline aclError aclprofRangePop(void) { return ACL_SUCCESS; }

#endif
