/* The one library behind the simulated toolkit. It starts Python, or finds it running, and passes calls to it.
 * settings.h, which `ascend-sim sdk` writes, says which Python. No Python header is needed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "core.h"
#include "settings.h"

/* Set by Python. It returns nonzero once the program has a bug that must show in its exit status. */
static int (*serve)(const char *key, Slot *slots);
static pthread_once_t started = PTHREAD_ONCE_INIT;
static int (*python_is_running)(void);
static int embedded, failed;
static char start_failure[1024];

static void fail_to_start(const char *reason, const char *detail) {
    snprintf(start_failure, sizeof start_failure,
             "ascend-sim: cannot start the simulator: %s%s. Run `ascend-sim sdk` again", reason, detail ? detail : "");
    fprintf(stderr, "%s\n", start_failure);
    failed = 1;
}

static int start_python(void) {
    if (access(PYTHON_EXECUTABLE, X_OK)) {
        fail_to_start("there is no ", PYTHON_EXECUTABLE);
        return 0;
    }
    if (!*PYTHON_LIBRARY) {
        fail_to_start("C programs need a Python with a shared library, unlike ", PYTHON_EXECUTABLE);
        return 0;
    }
    /* Extension modules find Python's symbols only if they are global. */
    void *python = dlopen(PYTHON_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    if (!python) {
        fail_to_start("", dlerror());
        return 0;
    }
    wchar_t *(*decode)(const char *, size_t *) = dlsym(python, "Py_DecodeLocale");
    void (*set_program)(const wchar_t *) = dlsym(python, "Py_SetProgramName");
    void (*initialize)(int) = dlsym(python, "Py_InitializeEx");
    void *(*release_lock)(void) = dlsym(python, "PyEval_SaveThread");
    int *ignore_environment = dlsym(python, "Py_IgnoreEnvironmentFlag");
    if (!decode || !set_program || !initialize || !release_lock) {
        fail_to_start("the embedding functions are missing from ", PYTHON_LIBRARY);
        return 0;
    }
    if (ignore_environment) *ignore_environment = 1; /* a stray PYTHONHOME would kill the process */
    set_program(decode(PYTHON_EXECUTABLE, NULL));    /* from this, Python finds its virtual environment */
    initialize(0);
    release_lock();
    return 1;
}

static void at_exit(void) {
    Slot slots[FIRST_ARGUMENT] = {{0}};
    ascend_sim_call("exit()", NULL, slots);
}

static void start(void) {
    python_is_running = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    embedded = !python_is_running || !python_is_running();
    if (embedded && !start_python()) return;
    python_is_running = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    int (*take_lock)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*release_lock)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");

    static char code[sizeof BOOTSTRAP + 128];
    snprintf(code, sizeof code, "exec(%s, {'slot': %llu, 'embedded': %d, 'tensor_table': %llu})", BOOTSTRAP,
             (unsigned long long)(uintptr_t)&serve, embedded, (unsigned long long)(uintptr_t)ascend_sim_tensor_table());
    int state = take_lock();
    run(code, NULL);
    release_lock(state);
    if (!serve)
        fail_to_start("the import above failed in ", PYTHON_EXECUTABLE);
    else if (embedded)
        atexit(at_exit); /* an embedded Python never runs its own exit hooks */
}

/* Python forgets a C thread between calls, and the system reuses its ids. */
static __thread uint64_t thread;

bool ascend_sim_knows_thread(void) { return thread; }

void ascend_sim_call(const char *key, void *caller, Slot *slots) {
    static uint64_t threads;
    if (!thread) thread = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);

    pthread_once(&started, start);
    if (!serve || !python_is_running()) {
        if (!strcmp(key, "aclGetRecentErrMsg()") && *start_failure) slots[RESULT].Q = (uintptr_t)start_failure;
        return;
    }
    slots[CALLER].Q = (uintptr_t)caller;
    slots[THREAD].Q = thread;
    if (serve(key, slots)) __atomic_store_n(&failed, 1, __ATOMIC_RELAXED);
}

/* Programs seldom check the status of aclrtFree or aclFinalize. This runs after their own destructors. */
__attribute__((destructor)) static void show_failure(void) {
    if (embedded && failed) {
        fflush(NULL);
        _exit(FAILURE_EXIT_STATUS);
    }
}

/* As the vendor's do, these two know no infinity or NaN: the top exponent is read as a number, and never written. */
float ascend_sim_from_half(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = exponent ? (float)(1024 + fraction) * (float)(1u << (exponent - 1)) : (float)fraction;
    return (half >> 15 ? -size : size) * 0x1p-24f;
}

uint16_t ascend_sim_to_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    if (size >= 0x477fe000) return sign | 0x7bff;
    int exponent = (int)(size >> 23) - 112, shift = exponent > 0 ? 13 : 14 - exponent;
    if (shift > 24) return sign;
    uint32_t fraction = (size & 0x7fffff) | 0x800000;
    uint32_t nearest_even = (fraction + (1u << (shift - 1)) - 1 + (fraction >> shift & 1)) >> shift;
    return sign | ((exponent > 0 ? (uint32_t)(exponent - 1) << 10 : 0) + nearest_even);
}
