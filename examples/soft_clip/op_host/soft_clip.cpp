// y = limit * tanh(x / limit): its tiling, its shape inference and its definition.
#include "log/log.h"
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(SoftClipTiling)
TILING_DATA_FIELD_DEF(uint32_t, tile);
TILING_DATA_FIELD_DEF(int64_t, total);
TILING_DATA_FIELD_DEF(float, limit);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(SoftClip, SoftClipTiling)

static ge::graphStatus Tile(gert::TilingContext* context) {
    const float limit = *context->GetAttrs()->GetFloat(0);
    OP_CHECK_IF(limit <= 0, OP_LOGE(context, "limit must be positive, not %g", limit), return ge::GRAPH_FAILED);

    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    uint64_t ubBytes = 0;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);
    const int64_t total = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    const int64_t tile = ubBytes / 8 / sizeof(float);

    SoftClipTiling tiling;
    tiling.set_tile(tile);
    tiling.set_total(total);
    tiling.set_limit(limit);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetBlockDim(std::min<int64_t>(platform.GetCoreNumAiv(), (total + tile - 1) / tile));
    context->SetTilingKey(1);
    return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

static ge::graphStatus InferShape(gert::InferShapeContext* context) {
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

class SoftClip : public OpDef {
public:
    explicit SoftClip(const char* name) : OpDef(name) {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16}).AutoContiguous();
        Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16}).AutoContiguous();
        Attr("limit").AttrType(OPTIONAL).Float(30);
        SetInferShape(InferShape);
        AICore().SetTiling(optiling::Tile).AddConfig("ascend910b").AddConfig("ascend950");
    }
};
OP_ADD(SoftClip);

}  // namespace ops
