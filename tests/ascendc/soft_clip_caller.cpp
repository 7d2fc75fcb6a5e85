#include <cstdio>

#include "acl/acl.h"
#include "aclnn_soft_clip.h"

int main() {
    float values[2] = {0, 100};
    const int64_t shape[] = {2}, strides[] = {1};
    void* memory;
    aclrtStream stream;
    aclInit(nullptr), aclrtSetDevice(0), aclrtCreateStream(&stream);
    aclrtMalloc(&memory, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(memory, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
    aclTensor* x = aclCreateTensor(shape, 1, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, shape, 1, memory);
    uint64_t bytes;
    aclOpExecutor* executor;
    printf("%d ", aclnnSoftClipGetWorkspaceSize(x, -1, x, &bytes, &executor));
    aclnnSoftClipGetWorkspaceSize(x, 2, x, &bytes, &executor);
    aclnnSoftClip(nullptr, bytes, executor, stream);
    aclrtSynchronizeStream(stream);
    aclrtMemcpy(values, sizeof values, memory, sizeof values, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%g %g\n", values[0], values[1]);
}
