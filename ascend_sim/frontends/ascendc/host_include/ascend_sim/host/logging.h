// The logging and checking macros of operators' host code. Errors become the reason of the call's refusal.
#pragma once

#include <cinttypes>
#include <sstream>

#include "contexts.h"

#define DLOG_DEBUG 0
#define DLOG_INFO 1
#define DLOG_WARN 2
#define DLOG_ERROR 3
#define OPBASE_API

enum { OP = 63 };  // the log's module for operators

extern "C" int32_t CheckLogLevel(int32_t module, int32_t level);
extern "C" void DlogRecord(int32_t module, int32_t level, const char* format, ...);

namespace ascend_sim {

void log_line(int level, const char* file, int line, const char* format, ...);

// What is wrong, then the operator, then the details.
template <typename Operator, typename... Details>
void log_invalid(const char* file, int line, const char* what, const Operator&, const Details&... details) {
    std::ostringstream text;
    ((text << " | " << details), ...);
    log_line(DLOG_ERROR, file, line, "%s%s", what, text.str().c_str());
}

}  // namespace ascend_sim

namespace Ops::Base {

inline std::string ToString(ge::DataType dtype) { return ge::TypeUtils::DataTypeToSerialString(dtype); }
inline std::string ToString(ge::Format format) { return ge::TypeUtils::FormatToSerialString(format); }
inline std::string ToString(const gert::Shape& shape) {
    std::string text;
    for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) text += (axis ? ", " : "") + std::to_string(shape[axis]);
    return "[" + text + "]";
}
inline std::string ToString(const std::vector<const gert::Shape*>& shapes) {
    std::string text;
    for (const gert::Shape* shape : shapes) text += (text.empty() ? "" : ", ") + ToString(*shape);
    return "[" + text + "]";
}
inline std::string GetOpInfo(const std::string& name) { return name; }
inline std::string GetOpInfo(const gert::ExtendedKernelContext* context) {
    return context ? context->GetNodeName() : "";
}
inline const char* GetSafeStr(const std::string& text) { return text.c_str(); }

}  // namespace Ops::Base

#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define ASCEND_SIM_LOG(level, ...)                                                                      \
    do {                                                                                                \
        if (CheckLogLevel(0, level)) ::ascend_sim::log_line(level, __FILE__, __LINE__, "" __VA_ARGS__); \
    } while (false)
#define OP_LOGD(name, ...) ASCEND_SIM_LOG(DLOG_DEBUG, __VA_ARGS__)
#define OP_LOGI(name, ...) ASCEND_SIM_LOG(DLOG_INFO, __VA_ARGS__)
#define OP_LOGW(name, ...) ASCEND_SIM_LOG(DLOG_WARN, __VA_ARGS__)
#define OP_LOGE(name, ...) ASCEND_SIM_LOG(DLOG_ERROR, __VA_ARGS__)
#define D_OP_LOGD(name, ...) ASCEND_SIM_LOG(DLOG_DEBUG, __VA_ARGS__)
#define D_OP_LOGI(name, ...) ASCEND_SIM_LOG(DLOG_INFO, __VA_ARGS__)
#define D_OP_LOGW(name, ...) ASCEND_SIM_LOG(DLOG_WARN, __VA_ARGS__)
#define D_OP_LOGE(name, ...) ASCEND_SIM_LOG(DLOG_ERROR, __VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT(name, ...) OP_LOGE(name, __VA_ARGS__)
#define REPORT_INNER_ERR_MSG(...)  // each use stands beside a line for the log
#define REPORT_PREDEFINED_ERR_MSG(...)

#define OP_CHECK_IF(condition, log, leave) \
    do {                                   \
        if (condition) {                   \
            log;                           \
            leave;                         \
        }                                  \
    } while (false)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), return ::ge::GRAPH_FAILED)

#define ASCEND_SIM_INVALID(what, ...) ::ascend_sim::log_invalid(__FILE__, __LINE__, what, __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPE(...) ASCEND_SIM_INVALID("invalid input shape", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR(...) ASCEND_SIM_INVALID("invalid attr", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR_SIZE(...) ASCEND_SIM_INVALID("invalid attr size", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT(...) ASCEND_SIM_INVALID("invalid input", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPESIZE(...) ASCEND_SIM_INVALID("invalid input shapesize", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_FORMAT(...) ASCEND_SIM_INVALID("invalid input format", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE(...) ASCEND_SIM_INVALID("invalid input dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE(...) ASCEND_SIM_INVALID("invalid shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(...) ASCEND_SIM_INVALID("invalid shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON(...) ASCEND_SIM_INVALID("invalid shapes", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM(...) ASCEND_SIM_INVALID("invalid shapedim", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(...) ASCEND_SIM_INVALID("invalid shapedim", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON(...) ASCEND_SIM_INVALID("invalid shapedims", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE(...) ASCEND_SIM_INVALID("invalid shapesize", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON(...) ASCEND_SIM_INVALID("invalid shapesize", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON(...) ASCEND_SIM_INVALID("invalid shapesizes", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT(...) ASCEND_SIM_INVALID("invalid format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT_WITH_REASON(...) ASCEND_SIM_INVALID("invalid format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON(...) ASCEND_SIM_INVALID("invalid formats", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE(...) ASCEND_SIM_INVALID("invalid dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON(...) ASCEND_SIM_INVALID("invalid dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON(...) ASCEND_SIM_INVALID("invalid dtypes", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUM(...) ASCEND_SIM_INVALID("invalid tensornum", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUMS_WITH_REASON(...) ASCEND_SIM_INVALID("invalid tensornums", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE(...) ASCEND_SIM_INVALID("invalid value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE(...) ASCEND_SIM_INVALID("invalid listsize", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON(...) ASCEND_SIM_INVALID("invalid value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON(...) ASCEND_SIM_INVALID("invalid values", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_STRIDE(...) ASCEND_SIM_INVALID("invalid stride", __VA_ARGS__)
#define OP_LOGE_FOR_FILE_PATH(...) ASCEND_SIM_INVALID("file path", __VA_ARGS__)
#define OP_LOGE_FOR_FILE_OPEN(...) ASCEND_SIM_INVALID("file open", __VA_ARGS__)
#define OP_LOGE_FOR_FILE_PARSE(...) ASCEND_SIM_INVALID("file parse", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG(...) ASCEND_SIM_INVALID("invalid config", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG_WITH_REASON(...) ASCEND_SIM_INVALID("invalid config", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIGS_WITH_REASON(...) ASCEND_SIM_INVALID("invalid configs", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_GRAPH_NODE(...) ASCEND_SIM_INVALID("invalid graph node", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(...) ASCEND_SIM_INVALID("invalid argument", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE_WITH_REASON(...) ASCEND_SIM_INVALID("invalid listsize", __VA_ARGS__)
