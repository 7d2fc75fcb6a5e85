/* Keeps tensors' descriptors, so that making and destroying one needs no call into Python. It judges nothing: a call
 * that might fail is left to Python. tensor_table.py reads the table, so toolkits on users' disks fix its layout. */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

enum { PLACES = 1024, MOST_DIMENSIONS = 8, HANDLE_STEP = 16 };

typedef struct {
    int64_t dtype, offset, format;
    uint64_t rank, has_strides, storage_rank;
    int64_t shape[MOST_DIMENSIONS], strides[MOST_DIMENSIONS], storage_shape[MOST_DIMENSIONS];
} Description;

typedef struct {
    uint64_t handle; /* 0 while the place is free */
    uint64_t latest_handle, address;
    Description description;
} Place;

static struct {
    /* Python sets these. While the first is 0, nothing is kept here. */
    uint64_t first_handle, stack_start, stack_end, heap_start;
    bool (*release)(uint64_t handle);
    Place places[PLACES];
} table;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Place *released[PLACES];
static size_t released_count, used_count;

/* A handle names its place, and no handle is given twice. */
static uint64_t take(const Description *description, uint64_t address) {
    uint64_t handle = 0;
    pthread_mutex_lock(&lock);
    if (released_count || used_count < PLACES) {
        Place *place = released_count ? released[--released_count] : &table.places[used_count++];
        handle = place->latest_handle ? place->latest_handle + PLACES * HANDLE_STEP
                                      : table.first_handle + (uint64_t)(place - table.places) * HANDLE_STEP;
        place->description = *description;
        place->address = address;
        place->handle = place->latest_handle = handle;
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

static bool release(uint64_t handle) {
    Place *place = &table.places[handle / HANDLE_STEP % PLACES];
    pthread_mutex_lock(&lock);
    bool is_kept = handle && place->handle == handle;
    if (is_kept) {
        place->handle = 0;
        released[released_count++] = place;
    }
    pthread_mutex_unlock(&lock);
    return is_kept;
}

static bool is_mapped(uint64_t start, uint64_t end) {
    if (!start || end < start) return false;
    if (start >= table.stack_start && end <= table.stack_end) return true;
    if (start >= table.heap_start && end <= (uintptr_t)sbrk(0)) return true;
    start -= start % (uint64_t)getpagesize();
    return !msync((void *)(uintptr_t)start, end - start, MS_ASYNC);
}

static bool copy_sizes(int64_t *sizes, uint64_t address, uint64_t count) {
    if (!count) return true;
    if (count > MOST_DIMENSIONS || !is_mapped(address, address + count * sizeof *sizes)) return false;
    memcpy(sizes, (void *)(uintptr_t)address, count * sizeof *sizes);
    return true;
}

void *ascend_sim_tensor_table(void) {
    table.release = release;
    return &table;
}

bool ascend_sim_create_tensor(Slot *slots) {
    enum { SHAPE = FIRST_ARGUMENT, RANK, DTYPE, STRIDES, OFFSET, FORMAT, STORAGE_SHAPE, STORAGE_RANK, ADDRESS };
    if (!ascend_sim_knows_thread() || !table.first_handle) return false;
    Description given = {
        .dtype = slots[DTYPE].q,
        .offset = slots[OFFSET].q,
        .format = slots[FORMAT].q,
        .rank = slots[RANK].Q,
        .has_strides = slots[STRIDES].Q != 0,
        .storage_rank = slots[STORAGE_RANK].Q,
    };
    return copy_sizes(given.shape, slots[SHAPE].Q, given.rank) &&
           copy_sizes(given.strides, slots[STRIDES].Q, given.has_strides ? given.rank : 0) &&
           copy_sizes(given.storage_shape, slots[STORAGE_SHAPE].Q, given.storage_rank) &&
           (slots[RESULT].Q = take(&given, slots[ADDRESS].Q));
}

bool ascend_sim_destroy_tensor(Slot *slots) {
    if (!ascend_sim_knows_thread() || !release(slots[FIRST_ARGUMENT].Q)) return false;
    slots[RESULT].Q = 0;
    return true;
}
