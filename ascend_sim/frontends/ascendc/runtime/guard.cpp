// Turns a crash, or a kernel that does not end, into a finding. The handlers are in place only while cores run.
#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "state.h"

namespace ascend_sim {
namespace {

// A debugger passes this one on in silence.
constexpr int TIMER_SIGNAL = SIGVTALRM;
constexpr int GUARDED_SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, TIMER_SIGNAL};
constexpr long TIMER_RETRY_NS = 1'000'000;
// A core stops by itself at its next instruction. Jumping out is for a loop that has none, and so holds no lock.
constexpr int TIMER_RETRIES = 20;
constexpr const char* OVERDUE_FIX = "end the loop; if the kernel only needs longer, raise ASCEND_SIM_KERNEL_SECONDS";
constexpr const char* OVERDUE = "it has not ended after %g seconds of the host's time";
constexpr int MAX_FRAMES = 16;

struct sigaction former_actions[NSIG];
sigjmp_buf way_out;
__thread bool is_guarded __attribute__((tls_model("initial-exec")));
volatile sig_atomic_t timer_signals;
void* fault_address;
void* frames[MAX_FRAMES];
int frame_count;

void on_signal(int number, siginfo_t* info, void*) {
    if (number == TIMER_SIGNAL && (++timer_signals < TIMER_RETRIES || !core)) return;
    if (!is_guarded) {  // another thread's crash is not ours to handle
        sigaction(number, &former_actions[number], nullptr);
        raise(number);
        return;
    }
    fault_address = info->si_addr;
    frame_count = 0;
    frame_count = backtrace(frames, MAX_FRAMES);
    siglongjmp(way_out, number);
}

double thread_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

// It counts the thread's own time, so a stop in a debugger or a busy host does not trip it.
timer_t start_timer(double seconds) {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = TIMER_SIGNAL;
    event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
    timer_t timer{};
    timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer);
    const auto ns = static_cast<int64_t>(std::max(seconds, 1e-3) * 1e9);
    const itimerspec when{{0, TIMER_RETRY_NS}, {ns / 1'000'000'000, ns % 1'000'000'000}};
    timer_settime(timer, 0, &when, nullptr);
    return timer;
}

void report_signal(int number) {
    if (number == TIMER_SIGNAL) {
        add_finding("deadlock", Site("", 0), OVERDUE_FIX, text(OVERDUE, launch->setup.seconds));
    } else {
        const bool has_address = number == SIGSEGV || number == SIGBUS;
        add_finding("crash", Site("", 0), "build with -g, and run the program in gdb",
                    text("it crashes: %s", strsignal(number)) + (has_address ? text(" at %p", fault_address) : ""));
    }
    // Python picks the first frame that is the user's. The first two are this handler and the system's.
    std::string& place = launch->findings.back()[1];
    place.clear();
    for (int frame = 2; frame < frame_count; ++frame) {
        place += describe(Site(nullptr, reinterpret_cast<uintptr_t>(frames[frame]) + (frame == 2)));
    }
    launch->pause = Pause::STOPPED;
}

}  // namespace

void stop_if_overdue(Site site) {
    if (timer_signals) stop("deadlock", site, OVERDUE_FIX, OVERDUE, launch->setup.seconds);
}

void run_guarded() {
    timer_signals = launch->progress.seconds >= launch->setup.seconds;
    static Pages handler_stack(256 << 10);
    [[maybe_unused]] static const int unwinder_is_loaded = backtrace(frames, 1);
    const stack_t stack{handler_stack.data, 0, handler_stack.size};
    stack_t former_stack;
    sigaltstack(&stack, &former_stack);
    struct sigaction action{};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (int number : GUARDED_SIGNALS) sigaction(number, &action, &former_actions[number]);
    const double start = thread_seconds();
    const timer_t timer = start_timer(launch->setup.seconds - launch->progress.seconds);

    static Core* interrupted;
    const int caught = sigsetjmp(way_out, 1);
    if (!caught) {
        is_guarded = true;
        run_cores();
    }
    interrupted = std::exchange(core, nullptr);
    is_guarded = false;

    timer_delete(timer);
    launch->progress.seconds += thread_seconds() - start;
    for (int number : GUARDED_SIGNALS) sigaction(number, &former_actions[number], nullptr);
    sigaltstack(&former_stack, nullptr);
    core = interrupted;
    if (caught) report_signal(caught);
}

}  // namespace ascend_sim
