// Words for what went wrong, and where.
#include <dlfcn.h>
#include <link.h>

#include <cstdarg>

#include "state.h"

namespace ascend_sim {
namespace {

constexpr size_t MAX_FINDINGS = 20;

std::string format_text(const char* format, va_list values) {
    char buffer[2048];
    vsnprintf(buffer, sizeof buffer, format, values);
    return buffer;
}

bool is_known(const char* kind, Site site) {
    const std::string place = describe(site);
    return std::any_of(launch->findings.begin(), launch->findings.end(),
                       [&](const auto& finding) { return finding[0] == kind && finding[1] == place; });
}

}  // namespace

#define ASCEND_SIM_FORMATTED(result, format)          \
    va_list values;                                   \
    va_start(values, format);                         \
    std::string result = format_text(format, values); \
    va_end(values)

std::string text(const char* format, ...) {
    ASCEND_SIM_FORMATTED(result, format);
    return result;
}

// An address in the code is written as <<file+offset>>, and Python looks its line up.
std::string describe(Site site) {
    if (site.file) return text("%s:%lu", site.file, site.line);
    Dl_info info;
    link_map* module = nullptr;
    if (!dladdr1(reinterpret_cast<void*>(site.line), &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP)) {
        return "";
    }
    return text("<<%s+%#lx>>", module->l_name, site.line - 1 - module->l_addr);
}

std::string describe(const Core& which) {
    const Identity& who = which.identity;
    return text("%s core %ld", who.core_type == AscendC::AIC ? "cube" : "vector",
                who.block * who.sub_blocks + who.sub_block);
}

const char* pipe_name(int pipe) {
    static const char* const names[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"};
    return names[pipe];
}

void add_finding(const char* kind, Site site, const char* fix, const std::string& problem) {
    const std::string who = core ? " on " + describe(*core) : "";
    const std::string message = text("kernel %s%s: ", launch->setup.kernel->name, who.c_str()) + problem;
    launch->findings.push_back({kind, describe(site), message, fix});
}

void report(const char* kind, Site site, const char* fix, const char* format, ...) {
    if (launch->findings.size() >= MAX_FINDINGS || is_known(kind, site)) return;
    ASCEND_SIM_FORMATTED(problem, format);
    add_finding(kind, site, fix, problem);
}

void stop(const char* kind, Site site, const char* fix, const char* format, ...) {
    {
        ASCEND_SIM_FORMATTED(problem, format);
        if (!core) {
            fprintf(stderr, "ascend-sim: %s\n  at %s\n  fix: %s\n", problem.c_str(), describe(site).c_str(), fix);
            abort();
        }
        add_finding(kind, site, fix, problem);
    }
    give_way(Pause::STOPPED);
    __builtin_unreachable();
}

void not_modelled(Site site, const char* what) { stop("not-modelled", site, "", "%s is not modelled", what); }

void require_range(Site site, const char* instruction, const char* parameter, int64_t value, int64_t low,
                   int64_t high) {
    if (value >= low && value <= high) return;
    stop("bad-instruction", site, "keep it in range; split the work if it is too large",
         "%s of %s is %ld, outside its range [%ld, %ld]", parameter, instruction, value, low, high);
}

void lacks_type(const char* instruction, Types type, Site site) {
    stop("bad-instruction", site, "cast to a type that the instruction has, such as float",
         "%s has no %s form on dav-%d", instruction, type_name(type), launch->setup.kernel->arch);
}

// The mark for what the current instruction makes of bytes that were never written.
Mark mark_of_current(const std::function<std::string()>& overrun) {
    auto& origins = launch->origins;
    const Site site = launch->current.site;
    for (size_t mark = 1; mark < origins.size(); ++mark) {
        const Origin& known = origins[mark];
        if (known.site.file == site.file && known.site.line == site.line && known.overrun.empty() == !overrun)
            return Mark(mark);
    }
    if (origins.size() == DEFINED) return NEVER_WRITTEN;
    origins.push_back({launch->current, overrun ? overrun() : ""});
    return Mark(origins.size() - 1);
}

void report_unwritten(Mark mark, const char* use) {
    const Current& now = launch->current;
    const char* fix = "write the memory before reading it, or use only the part that was written";
    if (mark == NEVER_WRITTEN) {
        return report("unwritten-read", now.site, fix, "%s reads memory that was never written", now.name);
    }
    const Origin& origin = launch->origins[mark];
    if (!origin.overrun.empty()) {
        return report(origin.kind, origin.site, origin.fix, "%s, and %s at %s %s the result", origin.overrun.c_str(),
                      now.name, describe(now.site).c_str(), use);
    }
    report("unwritten-read", origin.site, fix, "%s reads memory that was never written, and %s at %s %s the result",
           origin.name, now.name, describe(now.site).c_str(), use);
}

}  // namespace ascend_sim
