/* A C program's descriptors are kept in C. Nothing may tell them from those that Python keeps. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_abs.h"

enum { INVALID = 161002 };
typedef aclnnStatus (*GetSizes)(const aclTensor *, int64_t **, uint64_t *);

static int is_kept_in_c(aclTensor *tensor) { return (uintptr_t)tensor % 16 == 8; }
static int said(const char *words) { return strstr(aclGetRecentErrMsg(), words) != NULL; }

static aclTensor *vector(int64_t size, void *address) {
    return aclCreateTensor(&size, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &size, 1, address);
}

static int has_sizes(GetSizes get, aclTensor *tensor, const int64_t *expected, uint64_t rank) {
    int64_t *sizes;
    uint64_t count;
    assert(!get(tensor, &sizes, &count));
    int is_same = count == rank && !memcmp(sizes, expected, rank * sizeof *sizes);
    free(sizes);
    return is_same;
}

static int is_vector(aclTensor *tensor, int64_t size, void *address) {
    void *found;
    return has_sizes(aclGetViewShape, tensor, &size, 1) && !aclGetRawTensorAddr(tensor, &found) && found == address;
}

static void *upload(float first, float second) {
    float values[] = {first, second};
    void *address;
    assert(!aclrtMalloc(&address, 8, ACL_MEM_MALLOC_HUGE_FIRST));
    assert(!aclrtMemcpy(address, 8, values, 8, ACL_MEMCPY_HOST_TO_DEVICE));
    return address;
}

static int holds(void *address, float first, float second) {
    float values[2];
    assert(!aclrtSynchronizeDevice() && !aclrtMemcpy(values, 8, address, 8, ACL_MEMCPY_DEVICE_TO_HOST));
    return values[0] == first && values[1] == second;
}

/* aclInitTensor always describes in Python, so it says what the defaults and the unknown codes give. */
static void any_description_is_read_back(void) {
    aclTensor *twin = vector(1, NULL);
    for (int round = 0; round < 600; round++) {
        int64_t shape[10], steps[10], stored[10], offset = rand() % 9 - 2, found_offset;
        for (int axis = 0; axis < 10; axis++)
            shape[axis] = rand() % 6 - 1, steps[axis] = rand() % 99 - 9, stored[axis] = rand() % 99;
        uint64_t rank = rand() % 11, storage_rank = rand() % 11;
        int64_t *strides = rand() % 2 ? steps : NULL;
        aclDataType dtype = rand() % 45 - 1, dtypes[2];
        aclFormat format = rand() % 57 - 1, formats[2];
        aclTensor *tensor = aclCreateTensor(shape, rank, dtype, strides, offset, format, stored, storage_rank, NULL);
        assert(tensor && is_kept_in_c(tensor) == (rank <= 8 && storage_rank <= 8));
        assert(!aclInitTensor(twin, shape, rank, dtype, strides, offset, format, stored, storage_rank, NULL));
        assert(has_sizes(aclGetViewShape, tensor, shape, rank));
        assert(!aclGetViewOffset(tensor, &found_offset) && found_offset == offset);
        assert(!aclGetDataType(tensor, dtypes) && !aclGetDataType(twin, dtypes + 1) && dtypes[0] == dtypes[1]);
        assert(!aclGetFormat(tensor, formats) && !aclGetFormat(twin, formats + 1) && formats[0] == formats[1]);
        GetSizes getters[] = {aclGetViewStrides, aclGetStorageShape};
        for (int each = 0; each < 2; each++) {
            int64_t *sizes;
            assert(!getters[each](twin, &sizes, &rank) && has_sizes(getters[each], tensor, sizes, rank));
            free(sizes);
        }
        assert(!aclDestroyTensor(tensor));
    }
    assert(!aclDestroyTensor(twin));
}

static void a_bad_pointer_is_refused(void) {
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int64_t good[26] = {0}, *last = (int64_t *)(pages + page) - 1, *bad[] = {(int64_t *)0x1230, (int64_t *)-8, last};
    munmap(pages + page, page);
    *last = 5;
    aclTensor *tensor = aclCreateTensor(last, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, NULL);
    for (int each = 0; each < 3; each++) {
        assert(!aclCreateTensor(bad[each], 2, ACL_FLOAT, good, 0, ACL_FORMAT_ND, good, 2, NULL));
        assert(!aclCreateTensor(good, 2, ACL_FLOAT, bad[each], 0, ACL_FORMAT_ND, good, 2, NULL));
        assert(!aclCreateTensor(good, 2, ACL_FLOAT, good, 0, ACL_FORMAT_ND, bad[each], 2, NULL));
        assert(said("not the host's memory"));
    }
    assert(!aclCreateTensor(NULL, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, good, 1, NULL) && said("null"));
    assert(!aclCreateTensor(good, 26, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, good, 1, NULL) && said("at most 25"));
    munmap(pages, page); /* the tensor has its own copy */
    assert(is_kept_in_c(tensor) && is_vector(tensor, 5, NULL) && !aclDestroyTensor(tensor));
}

static void a_destroyed_handle_stays_dead(void) {
    aclTensor *old = vector(3, (void *)64);
    assert(!aclSetRawTensorAddr(old, (void *)128) && is_vector(old, 3, (void *)128) && !aclDestroyTensor(old));
    assert(aclSetRawTensorAddr(old, NULL) == INVALID && said("has already been destroyed"));
    aclTensor *heir = vector(4, (void *)256);
    assert(aclDestroyTensor(old) == INVALID && said("has already been destroyed"));
    assert(aclDestroyScalar((aclScalar *)heir) == INVALID && said("is an aclTensor, not an aclScalar"));
    assert(aclDestroyTensor((aclTensor *)((uintptr_t)heir + (1ull << 40))) == INVALID && said("this library made"));
    assert(!aclDestroyTensor(NULL) && aclSetRawTensorAddr(NULL, NULL) == 161001);
    assert(is_vector(heir, 4, (void *)256));
    assert(!aclDestroyTensorList(aclCreateTensorList((const aclTensor *const *)&heir, 1)));
    assert(aclDestroyTensor(heir) == INVALID && said("has already been destroyed"));
}

static void an_executor_keeps_its_own_tensors(void) {
    void *first = upload(-1, 2), *second = upload(3, -4), *out = upload(0, 0), *bystander = upload(-9, -9);
    aclTensor *x = vector(2, first), *y = vector(2, out);
    uint64_t size;
    aclOpExecutor *executor;
    assert(!aclnnAbsGetWorkspaceSize(x, y, &size, &executor) && !aclSetAclOpExecutorRepeatable(executor));
    assert(!aclDestroyTensor(y) && is_vector(vector(1, bystander), 1, bystander));
    assert(!aclnnAbs(NULL, 0, executor, NULL) && holds(out, 1, 2));
    assert(!aclSetInputTensorAddr(executor, 0, x, second) && !aclnnAbs(NULL, 0, executor, NULL));
    assert(holds(out, 3, 4) && holds(bystander, -9, -9));
}

/* Each thread holds more than C has room for. */
static void *hold_many(void *address) {
    aclTensor *tensors[1100];
    for (int round = 0; round < 2; round++) {
        for (int each = 0; each < 1100; each++) tensors[each] = vector(round + each, address);
        for (int each = 0; each < 1100; each++)
            assert((each % 50 || is_vector(tensors[each], round + each, address)) && !aclDestroyTensor(tensors[each]));
    }
    return NULL;
}

int main(void) {
    assert(!aclrtSetDevice(0));
    any_description_is_read_back();
    a_bad_pointer_is_refused();
    a_destroyed_handle_stays_dead();
    an_executor_keeps_its_own_tensors();
    pthread_t threads[3];
    for (uintptr_t each = 0; each < 3; each++) pthread_create(&threads[each], NULL, hold_many, (void *)each);
    for (int each = 0; each < 3; each++) pthread_join(threads[each], NULL);
    assert(is_kept_in_c(vector(1, NULL)));
    puts("all agreed");
    return 0;
}
