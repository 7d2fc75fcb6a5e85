// What an operator's tiling and inference functions are called with, and how they are registered.
#pragma once

#include <map>
#include <memory>

#include "../../tiling/platform/platform_ascendc.h"
#include "tensors.h"

namespace fe {

struct PlatformInfo {
    struct {
        std::string short_soc_version;
    } str_info;
    struct {
        uint32_t ai_core_cnt, vector_core_cnt;
    } soc_info;
};
struct OptionalInfo {
    std::string soc_version;
};

// It names the architecture's first family, so an A3 is an Ascend910B.
struct PlatformInfoManager {
    static PlatformInfoManager Instance() { return {}; }
    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& info, OptionalInfo& optional) const {
        const platform_ascendc::PlatformAscendC platform;
        optional.soc_version = platform.GetCurNpuArch() == NpuArch::DAV_2201 ? "Ascend910B" : "Ascend950";
        info = {{optional.soc_version}, {platform.GetCoreNumAic(), platform.GetCoreNumAiv()}};
        return ge::GRAPH_SUCCESS;
    }
};

}  // namespace fe

namespace gert {

// Where the tensors of one declared input or output lie among all tensors.
struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
    size_t start, count;
};

}  // namespace gert

namespace ascend_sim {

struct Tensors {
    std::vector<gert::Tensor> all;  // an optional one that is absent takes no place
    std::vector<gert::AnchorInstanceInfo> declared;

    gert::Tensor* at(size_t index) { return index < all.size() ? &all[index] : nullptr; }
    gert::Tensor* at(size_t index, size_t item) {
        return index < declared.size() && item < declared[index].count ? at(declared[index].start + item) : nullptr;
    }
    const gert::AnchorInstanceInfo* place_of(size_t index) {
        return index < declared.size() ? &declared[index] : nullptr;
    }
};

// One call of an operator, with what its tiling has decided so far.
struct HostCall {
    std::string type;
    Tensors inputs, outputs;
    gert::RuntimeAttrs attributes;
    fe::PlatFormInfos platform;
    std::shared_ptr<void> compile_info;
    gert::TilingData tiling;
    std::vector<size_t> workspaces = std::vector<size_t>(16);
    uint64_t key = 0;
    uint32_t blocks = 0, schedule_mode = 0;
    bool needs_atomic = false;
};

// Each kind of input has these: by its place among all tensors, or by its declaration.
#define ASCEND_SIM_INPUT_GETTERS(What, convert)                                                    \
    auto GetInput##What(size_t index) const { return convert(call->inputs.at(index)); }            \
    auto GetRequiredInput##What(size_t index) const { return convert(call->inputs.at(index, 0)); } \
    auto GetOptionalInput##What(size_t index) const { return convert(call->inputs.at(index, 0)); } \
    auto GetDynamicInput##What(size_t index, size_t item) const { return convert(call->inputs.at(index, item)); }

inline const gert::Tensor* as_tensor(gert::Tensor* tensor) { return tensor; }
inline const gert::CompileTimeTensorDesc* as_description(gert::Tensor* tensor) { return tensor; }
inline const gert::StorageShape* as_storage_shape(gert::Tensor* tensor) { return tensor ? &tensor->shape : nullptr; }
inline gert::Shape* as_mutable_shape(gert::Tensor* tensor) {
    return tensor ? &tensor->shape.MutableOriginShape() : nullptr;
}
inline const gert::Shape* as_shape(gert::Tensor* tensor) { return as_mutable_shape(tensor); }
inline ge::DataType as_dtype(gert::Tensor* tensor) { return tensor ? tensor->dtype : ge::DT_UNDEFINED; }

}  // namespace ascend_sim

namespace gert {

struct ExtendedKernelContext {
    const char* GetNodeName() const { return call->type.c_str(); }
    const char* GetNodeType() const { return call->type.c_str(); }
    const RuntimeAttrs* GetAttrs() const { return &call->attributes; }
    size_t GetComputeNodeInputNum() const { return call->inputs.all.size(); }
    size_t GetComputeNodeOutputNum() const { return call->outputs.all.size(); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t index) const { return call->inputs.place_of(index); }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t index) const { return call->outputs.place_of(index); }
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return call->outputs.at(index); }
    ASCEND_SIM_INPUT_GETTERS(Desc, ascend_sim::as_description)
    ASCEND_SIM_INPUT_GETTERS(Tensor, ascend_sim::as_tensor)

    // It stands for the node's description too.
    const ExtendedKernelContext* GetComputeNodeInfo() const { return this; }
    size_t GetInputsNum() const { return GetComputeNodeInputNum(); }
    size_t GetOutputsNum() const { return GetComputeNodeOutputNum(); }
    size_t GetIrInputsNum() const { return call->inputs.declared.size(); }
    auto GetInputInstanceInfo(size_t index) const { return GetIrInputInstanceInfo(index); }
    auto GetOutputInstanceInfo(size_t index) const { return GetIrOutputInstanceInfo(index); }

    ascend_sim::HostCall* call;
};
using ComputeNodeInfo = ExtendedKernelContext;

class InferShapeContext : public ExtendedKernelContext {
public:
    ASCEND_SIM_INPUT_GETTERS(Shape, ascend_sim::as_shape)
    Shape* GetOutputShape(size_t index) { return ascend_sim::as_mutable_shape(call->outputs.at(index)); }
};

class InferDataTypeContext : public ExtendedKernelContext {
public:
    ASCEND_SIM_INPUT_GETTERS(DataType, ascend_sim::as_dtype)
    ge::DataType GetOutputDataType(size_t index) const { return ascend_sim::as_dtype(call->outputs.at(index)); }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype) {
        if (!call->outputs.at(index)) return ge::GRAPH_FAILED;
        call->outputs.at(index)->dtype = dtype;
        return ge::GRAPH_SUCCESS;
    }
};

// Only graphs infer ranges, so a function that takes it is built and never called.
class InferShapeRangeContext : public ExtendedKernelContext {
public:
    const Range<Shape>* GetInputShapeRange(size_t) const { return nullptr; }
    const Range<Shape>* GetOptionalInputShapeRange(size_t) const { return nullptr; }
    Range<Shape>* GetOutputShapeRange(size_t) { return nullptr; }
};

class TilingParseContext : public ExtendedKernelContext {
public:
    fe::PlatFormInfos* GetPlatformInfo() const { return &call->platform; }
    const char* GetCompiledJson() const { return "{}"; }
    template <typename T>
    T* GetCompiledInfo() {
        return static_cast<T*>(call->compile_info.get());
    }
};

class TilingContext : public ExtendedKernelContext {
public:
    ASCEND_SIM_INPUT_GETTERS(Shape, ascend_sim::as_storage_shape)
    const StorageShape* GetOutputShape(size_t index) const {
        return ascend_sim::as_storage_shape(call->outputs.at(index));
    }
    fe::PlatFormInfos* GetPlatformInfo() const { return &call->platform; }
    const void* GetCompileInfo() const { return call->compile_info.get(); }
    template <typename T>
    const T* GetCompileInfo() const {
        return static_cast<const T*>(GetCompileInfo());
    }
    int32_t GetDeterministic() const { return 0; }
    int32_t GetDeterministicLevel() const { return GetDeterministic(); }
    bool InputIsView(size_t) const { return false; }
    const Stride* GetInputStride(size_t) const { return nullptr; }  // only a view has one

    TilingData* GetRawTilingData() { return &call->tiling; }
    template <typename T>
    T* GetTilingData() {
        if (sizeof(T) > call->tiling.GetCapacity()) return nullptr;
        call->tiling.SetDataSize(sizeof(T));
        return static_cast<T*>(call->tiling.GetData());
    }
    size_t* GetWorkspaceSizes(size_t count) {
        return count <= call->workspaces.size() ? call->workspaces.data() : nullptr;
    }

    size_t GetWorkspaceNum() const { return call->workspaces.size(); }

    uint64_t GetTilingKey() const { return call->key; }
    uint32_t GetBlockDim() const { return call->blocks; }
    uint32_t GetScheduleMode() const { return call->schedule_mode; }
    ge::graphStatus SetTilingKey(uint64_t key) { return call->key = key, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetBlockDim(uint32_t blocks) { return call->blocks = blocks, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetSimdNumBlocks(uint32_t blocks) { return SetBlockDim(blocks); }
    ge::graphStatus SetNeedAtomic(bool needs) { return call->needs_atomic = needs, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetScheduleMode(uint32_t mode) { return call->schedule_mode = mode, ge::GRAPH_SUCCESS; }
    // These change no value here.
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetDynUBufSize(uint32_t) { return ge::GRAPH_SUCCESS; }
};

enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

}  // namespace gert

namespace ascend_sim {

struct HostFunctions {
    ge::graphStatus (*infer_shape)(gert::InferShapeContext*) = nullptr;
    ge::graphStatus (*infer_dtype)(gert::InferDataTypeContext*) = nullptr;
    ge::graphStatus (*tile)(gert::TilingContext*) = nullptr;
    ge::graphStatus (*parse)(gert::TilingParseContext*) = nullptr;
    std::shared_ptr<void> (*new_compile_info)() = nullptr;
    std::vector<int32_t> host_inputs;  // those whose values the tiling reads
};
HostFunctions& functions_of(const std::string& type);

}  // namespace ascend_sim

namespace gert {

class OpImplRegisterV2 {
    using Self = OpImplRegisterV2;
    using Functions = ascend_sim::HostFunctions;

public:
    explicit OpImplRegisterV2(const char* type) : functions_(&ascend_sim::functions_of(type)) {}
    Self& InferShape(decltype(Functions::infer_shape) function) { return functions_->infer_shape = function, *this; }
    Self& InferDataType(decltype(Functions::infer_dtype) function) { return functions_->infer_dtype = function, *this; }
    Self& Tiling(decltype(Functions::tile) function, size_t = 0) { return functions_->tile = function, *this; }
    template <typename CompileInfo>
    Self& TilingParse(decltype(Functions::parse) function) {
        functions_->new_compile_info = [] { return std::shared_ptr<void>(new CompileInfo()); };
        return functions_->parse = function, *this;
    }
    Self& TilingInputsDataDependency(std::vector<int32_t> inputs, std::initializer_list<TilingPlacement> = {}) {
        return functions_->host_inputs = inputs, *this;
    }

    // These matter only to graphs.
    Self& InferShapeRange(ge::graphStatus (*)(InferShapeRangeContext*)) { return *this; }
    Self& InputsDataDependency(std::initializer_list<int32_t>) { return *this; }
    Self& OutputShapeDependOnCompute(std::initializer_list<int32_t>) { return *this; }
    template <typename... Ignored>
    Self& GenSimplifiedKey(Ignored...) {
        return *this;
    }
    template <typename... Ignored>
    Self& PrivateAttr(Ignored...) {
        return *this;
    }

private:
    Functions* functions_;
};

}  // namespace gert

#define ASCEND_SIM_JOIN_NOW(a, b) a##b
#define ASCEND_SIM_JOIN(a, b) ASCEND_SIM_JOIN_NOW(a, b)
#define ASCEND_SIM_FRESH_NAME ASCEND_SIM_JOIN(ascend_sim_registered_, __COUNTER__)
#define IMPL_OP(type) static ::gert::OpImplRegisterV2 ASCEND_SIM_FRESH_NAME = ::gert::OpImplRegisterV2(#type)
#define IMPL_OP_INFERSHAPE(type) IMPL_OP(type)
#define IMPL_OP_OPTILING(type) IMPL_OP(type)
