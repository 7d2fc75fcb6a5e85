// OpDef: an operator's inputs, outputs, attributes and SoCs.
#pragma once

#include <deque>
#include <optional>

#include "contexts.h"

// Only graphs call the functions that take these, so they have no definitions.
namespace ge {
struct TensorDesc {
    Shape GetShape() const;
    Shape GetOriginShape() const;
    DataType GetDataType() const;
    Format GetFormat() const;
    Format GetOriginFormat() const;
};
struct Operator {
    TensorDesc GetInputDesc(uint32_t index) const;
    TensorDesc GetInputDesc(const std::string& name) const;
    TensorDesc GetInputDescByName(const char* name) const;
    TensorDesc GetOutputDesc(uint32_t index) const;
    TensorDesc GetOutputDescByName(const char* name) const;
    graphStatus GetAttr(const char* name, int64_t& value) const;
};
}  // namespace ge

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope { ALL, TILING };
enum class InitValueType { INIT_VALUE_UINT64_T, INIT_VALUE_DEFAULT };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };
struct ScalarVar {
    template <typename Number>
    ScalarVar(ScalarType, Number number) : value(static_cast<double>(number)) {}
    double value;
};

struct OpParamDef {
    using Self = OpParamDef;
    Self& ParamType(Option option) { return presence = option, *this; }
    Self& DataType(std::vector<ge::DataType> types) { return dtypes = types, *this; }
    Self& DataTypeList(std::vector<ge::DataType> types) { return takes_any_dtype = true, DataType(types); }
    Self& Format(std::vector<ge::Format> list) { return formats = list, *this; }
    Self& FormatList(std::vector<ge::Format> list) { return Format(list); }
    Self& AutoContiguous() { return is_made_contiguous = true, *this; }
    Self& ValueDepend(Option, DependScope = DependScope::ALL) { return host_form = "array", *this; }
    Self& Scalar() { return host_form = "scalar", *this; }
    Self& ScalarList() { return host_form = "scalars", *this; }
    Self& To(ge::DataType type) { return DataTypeList({type}); }
    Self& To(const char* other) { return follows_dtype = other, *this; }
    Self& Follow(const char* other, FollowType what = FollowType::ALL) {
        if (what == FollowType::ALL || what == FollowType::DTYPE) follows_dtype = other;
        if (what == FollowType::ALL || what == FollowType::SHAPE) follows_shape = other;
        return *this;
    }
    Self& InitValue(uint64_t value) { return initial = static_cast<double>(value), *this; }
    Self& InitValue(const ScalarVar& value) { return initial = value.value, *this; }
    Self& InitValue(const std::vector<ScalarVar>& values) { return InitValue(values.at(0)); }
    Self& OutputShapeDependOnCompute() { return is_shaped_by_kernel = true, *this; }

    // These change nothing here.
    Self& UnknownShapeFormat(std::vector<ge::Format>) { return *this; }
    Self& DataTypeForBinQuery(std::vector<ge::DataType>) { return *this; }
    Self& FormatForBinQuery(std::vector<ge::Format>) { return *this; }
    Self& IgnoreContiguous() { return *this; }
    Self& Version(uint32_t) { return *this; }
    Self& Comment(const char*) { return *this; }

    std::string name, host_form{}, follows_dtype{}, follows_shape{};
    Option presence = REQUIRED;
    std::vector<ge::DataType> dtypes{};
    std::vector<ge::Format> formats{};
    bool takes_any_dtype = false, is_made_contiguous = false, is_shaped_by_kernel = false;
    std::optional<double> initial{};
};

struct OpAttrDef {
    using Self = OpAttrDef;
    Self& AttrType(Option option) { return presence = option, *this; }
    Self& Bool(bool value = false) { return of("Bool", {double(value)}); }
    Self& Int(int64_t value = 0) { return of("Int", {static_cast<long double>(value)}); }
    Self& Float(float value = 0) { return of("Float", {value}); }
    Self& String(const char* value = "") { return text = value, of("String", {}); }
    Self& ListBool(std::vector<bool> list = {}) { return of("ListBool", {list.begin(), list.end()}); }
    Self& ListInt(std::vector<int64_t> list = {}) { return of("ListInt", {list.begin(), list.end()}); }
    Self& ListFloat(std::vector<float> list = {}) { return of("ListFloat", {list.begin(), list.end()}); }
    Self& ListListInt(std::vector<std::vector<int64_t>> = {}) { return of("ListListInt", {}); }
    Self& Version(uint32_t) { return *this; }
    Self& Comment(const char*) { return *this; }
    Self& of(const char* its_kind, std::vector<long double> values) { return kind = its_kind, numbers = values, *this; }

    std::string name, kind{}, text{};
    Option presence = REQUIRED;
    std::vector<long double> numbers{};  // the default; a long double holds any int64_t
};

template <typename Item>
Item& item_named(std::deque<Item>& items, const char* name) {
    for (Item& item : items) {
        if (item.name == name) return item;
    }
    return items.emplace_back(Item{name});
}

// Its inputs and outputs replace the operator's on one SoC.
struct OpAICoreConfig {
    using Self = OpAICoreConfig;
    OpAICoreConfig(const char* = "") {}
    OpParamDef& Input(const char* name) { return item_named(inputs, name); }
    OpParamDef& Output(const char* name) { return item_named(outputs, name); }
    Self& ExtendCfgInfo(const char* key, const char* value) { return settings[key] = value, *this; }
    // These matter only to graphs.
    Self& DynamicCompileStaticFlag(bool) { return *this; }
    Self& DynamicFormatFlag(bool) { return *this; }
    Self& DynamicRankSupportFlag(bool) { return *this; }
    Self& DynamicShapeSupportFlag(bool) { return *this; }
    Self& NeedCheckSupportFlag(bool) { return *this; }
    Self& PrecisionReduceFlag(bool) { return *this; }

    std::deque<OpParamDef> inputs, outputs;
    std::map<std::string, std::string> settings;
};

struct OpAICoreDef {
    using Self = OpAICoreDef;
    Self& SetTiling(ge::graphStatus (*function)(gert::TilingContext*)) { return functions->tile = function, *this; }
    Self& SetCheckSupport(ge::graphStatus (*)(const ge::Operator&, ge::AscendString&)) { return *this; }
    Self& SetOpSelectFormat(ge::graphStatus (*)(const ge::Operator&, ge::AscendString&)) { return *this; }
    Self& AddConfig(const char* soc, const OpAICoreConfig& config = {}) { return configs[soc] = config, *this; }

    ascend_sim::HostFunctions* functions;
    std::map<std::string, OpAICoreConfig> configs{};
};

class OpDef {
    using Functions = ascend_sim::HostFunctions;

public:
    explicit OpDef(const char* name) : declared{name, {}, {}, {&ascend_sim::functions_of(name)}} {}
    OpParamDef& Input(const char* name) { return declared.tensors.Input(name); }
    OpParamDef& Output(const char* name) { return declared.tensors.Output(name); }
    OpAttrDef& Attr(const char* name) { return item_named(declared.attributes, name); }
    OpAICoreDef& AICore() { return declared.cores; }
    OpDef& SetInferShape(decltype(Functions::infer_shape) function) {
        return AICore().functions->infer_shape = function, *this;
    }
    OpDef& SetInferDataType(decltype(Functions::infer_dtype) function) {
        return AICore().functions->infer_dtype = function, *this;
    }
    // These matter only to graphs.
    OpDef& SetInferShapeRange(ge::graphStatus (*)(gert::InferShapeRangeContext*)) { return *this; }
    OpDef& EnableFallBack() { return *this; }

    struct Declared {
        std::string type;
        OpAICoreConfig tensors;
        std::deque<OpAttrDef> attributes;
        OpAICoreDef cores;
    } declared;
};

}  // namespace ops

namespace ascend_sim {
bool add_definition(ops::OpDef (*define)());
}

#define OP_ADD(type, ...) \
    static const bool ASCEND_SIM_FRESH_NAME = ::ascend_sim::add_definition([]() -> ::ops::OpDef { return type(#type); })
