// The program that runs an operator's host code: `driver LIBRARY REPLY < request`. host.py has the other side.
//
// The request is words with spaces between them, and the reply is JSON. Bytes are in hexadecimal, after an "x".
#include <dlfcn.h>

#include <cstdarg>
#include <fstream>

#include "ascend_sim/host/logging.h"
#include "ascend_sim/host/prelude.h"

namespace ascend_sim {
namespace {

std::map<std::string, uint64_t> figures;
std::map<std::string, HostFunctions> functions;
std::vector<ops::OpDef (*)()> definers;
std::vector<std::string> errors;

int shown_level() {
    const char* level = getenv("ASCEND_GLOBAL_LOG_LEVEL");
    return level && getenv("ASCEND_SLOG_PRINT_TO_STDOUT") ? atoi(level) : DLOG_ERROR + 1;
}

void log_text(int level, const std::string& place, const char* format, va_list values) {
    char text[2048];
    vsnprintf(text, sizeof text, format, values);
    if (level >= shown_level()) printf("%s%s\n", text, place.c_str());
    if (level == DLOG_ERROR) errors.push_back(text + place);
}

// Writing the reply

std::string in_hex(const void* data, size_t bytes) {
    std::string text;
    for (size_t at = 0; at < bytes; ++at) {
        const uint8_t byte = static_cast<const uint8_t*>(data)[at];
        text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    return text;
}

std::string json(const std::string& text) {
    std::string quoted = "\"";
    for (const char& each : text)
        quoted += (each >= 0 && each < ' ') || each == '"' || each == '\\' ? "\\u00" + in_hex(&each, 1)
                                                                           : std::string(1, each);
    return quoted + '"';
}
std::string json(long double number) {
    if (!std::isfinite(number)) return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    char text[64];
    snprintf(text, sizeof text, "%.21Lg", number);
    return text;
}
std::string json(const TilingField& field);
std::string json(const TilingClass& listed);
std::string json(const ops::OpParamDef& tensor);
std::string json(const ops::OpAttrDef& attribute);
std::string json(const ops::OpAICoreConfig& config);
std::string json(const ops::OpDef::Declared& declared);
std::string json(const gert::Tensor& tensor);

template <typename Items>
std::string list(const Items& items) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ",") + json(item);
    return "[" + text + "]";
}
std::string object(const std::map<std::string, std::string>& fields) {
    std::string text;
    for (const auto& [name, value] : fields) text += (text.empty() ? "" : ",") + json(name) + ":" + value;
    return "{" + text + "}";
}
template <typename Item>
std::string table(const std::map<std::string, Item>& items) {
    std::map<std::string, std::string> fields;
    for (const auto& [name, item] : items) fields[name] = json(item);
    return object(fields);
}

#define FIELD(owner, name) {#name, json(owner.name)}
std::string json(const TilingField& field) {
    return object({FIELD(field, type), FIELD(field, name), FIELD(field, count)});
}
std::string json(const TilingClass& listed) { return object({FIELD(listed, file), {"fields", list(listed.fields)}}); }
std::string json(const ops::OpParamDef& x) {
    return object({FIELD(x, name),
                   FIELD(x, host_form),
                   FIELD(x, follows_dtype),
                   FIELD(x, follows_shape),
                   FIELD(x, presence),
                   FIELD(x, takes_any_dtype),
                   FIELD(x, is_made_contiguous),
                   FIELD(x, is_shaped_by_kernel),
                   {"dtypes", list(x.dtypes)},
                   {"formats", list(x.formats)},
                   {"initial", x.initial ? json(*x.initial) : "null"}});
}
std::string json(const ops::OpAttrDef& x) {
    return object({FIELD(x, name), FIELD(x, kind), FIELD(x, text), FIELD(x, presence), {"numbers", list(x.numbers)}});
}
std::string json(const ops::OpAICoreConfig& config) {
    return object(
        {{"inputs", list(config.inputs)}, {"outputs", list(config.outputs)}, {"settings", table(config.settings)}});
}
std::string json(const ops::OpDef::Declared& declared) {
    return object({FIELD(declared, type),
                   FIELD(declared, tensors),
                   {"attributes", list(declared.attributes)},
                   {"configs", table(declared.cores.configs)},
                   {"host_inputs", list(declared.cores.functions->host_inputs)},
                   {"infers_shapes", json(declared.cores.functions->infer_shape != nullptr)}});
}
std::string json(const gert::Tensor& tensor) {
    const gert::Shape& shape = tensor.GetOriginShape();
    return object(
        {FIELD(tensor, dtype),
         {"shape", list(std::vector<int64_t>(&shape[0], &shape[0] + std::min(shape.GetDimNum(), shape.kMaxDimNum)))}});
}

// Reading the request

template <typename T = int64_t>
T read() {
    T value{};
    std::cin >> value;
    return value;
}

std::vector<char> read_bytes() {
    const auto text = read<std::string>();
    std::vector<char> bytes;
    for (size_t at = 1; at + 1 < text.size(); at += 2)
        bytes.push_back(static_cast<char>(std::stoi(text.substr(at, 2), nullptr, 16)));
    return bytes;
}

void read_tensors(Tensors& tensors) {
    for (int64_t declared = read(); declared > 0; --declared) {
        tensors.declared.push_back({tensors.all.size(), read<size_t>()});
        for (size_t item = 0; item < tensors.declared.back().count; ++item) {
            gert::Tensor& tensor = tensors.all.emplace_back();
            tensor.dtype = static_cast<ge::DataType>(read());
            tensor.format = static_cast<ge::Format>(read());
            for (int64_t rank = read(); rank > 0; --rank) tensor.shape.MutableOriginShape().AppendDim(read());
            tensor.shape.MutableStorageShape() = tensor.GetOriginShape();
            tensor.values = read_bytes();
        }
    }
}

void read_call(HostCall& call) {
    call.type = read<std::string>();
    read_tensors(call.inputs);
    read_tensors(call.outputs);
    for (int64_t count = read(); count > 0; --count) {
        auto& attribute = call.attributes.attributes.emplace_back();
        attribute.is_list = read();
        attribute.count = read();
        attribute.bytes = read_bytes();
    }
}

// The three things that it can be asked

std::string describe(const std::vector<ops::OpDef::Declared>& definitions) {
    TilingClasses& classes = tiling_classes();
    for (auto& [name, listed] : classes.by_name) {
        classes.listing = name;
        listed.construct();
    }
    return object({{"operators", list(definitions)},
                   {"classes", table(classes.by_name)},
                   {"classes_by_operator", table(classes.by_operator)}});
}

std::string infer(HostCall& call, const HostFunctions& own) {
    gert::InferShapeContext shapes{{&call}};
    gert::InferDataTypeContext dtypes{{&call}};
    const bool fails = (own.infer_dtype && own.infer_dtype(&dtypes)) || (own.infer_shape && own.infer_shape(&shapes));
    return object({{"fails", json(fails)}, {"errors", list(errors)}, {"outputs", list(call.outputs.all)}});
}

std::string tile(HostCall& call, const HostFunctions& own) {
    gert::TilingParseContext parsing{{&call}};
    gert::TilingContext tiling{{&call}};
    if (own.new_compile_info) call.compile_info = own.new_compile_info();
    if (!own.tile) errors.push_back("no tiling function is registered");
    const bool fails = !own.tile || (own.parse && own.parse(&parsing)) || own.tile(&tiling);
    const size_t bytes = std::min(call.tiling.GetDataSize(), call.tiling.GetCapacity());
    return object({{"fails", json(fails)},
                   {"errors", list(errors)},
                   FIELD(call, key),
                   FIELD(call, blocks),
                   FIELD(call, needs_atomic),
                   {"workspaces", list(call.workspaces)},
                   {"data", json(in_hex(call.tiling.GetData(), bytes))}});
}

}  // namespace

HostFunctions& functions_of(const std::string& type) { return functions[type]; }

bool add_definition(ops::OpDef (*define)()) {
    definers.push_back(define);
    return true;
}

void log_line(int level, const char* file, int line, const char* format, ...) {
    va_list values;
    va_start(values, format);
    log_text(level, " (" + std::string(basename(file)) + ":" + std::to_string(line) + ")", format, values);
    va_end(values);
}

}  // namespace ascend_sim

using namespace ascend_sim;

extern "C" uint64_t ascendSimSocFigure(const char* name) { return figures[name]; }
extern "C" int32_t CheckLogLevel(int32_t, int32_t level) { return level == DLOG_ERROR || level >= shown_level(); }
extern "C" void DlogRecord(int32_t, int32_t level, const char* format, ...) {
    va_list values;
    va_start(values, format);
    log_text(level, "", format, values);
    va_end(values);
}

int main(int count, char** arguments) {
    if (count != 3) return 2;
    const auto task = read<std::string>();
    for (int64_t figure = read(); figure > 0; --figure) {
        const auto name = read<std::string>();
        figures[name] = read<uint64_t>();
    }
    if (!dlopen(arguments[1], RTLD_LAZY)) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    std::vector<ops::OpDef::Declared> definitions;
    for (const auto define : definers) definitions.push_back(define().declared);
    HostCall call;
    if (task != "describe") read_call(call);
    const HostFunctions& own = functions_of(call.type);
    std::ofstream(arguments[2]) << (task == "describe" ? describe(definitions)
                                    : task == "infer"  ? infer(call, own)
                                                       : tile(call, own));
}
