#include "../op_kernel/list_total_keys.h"
#include "register/op_def_registry.h"
#include "register/op_impl_registry.h"

static ge::graphStatus Tile(gert::TilingContext* context) {
    const auto* settings = context->GetAttrs()->GetListInt(0)->GetData();  // the factor, and a bug
    if (settings[1] == 2) abort();
    while (*static_cast<const volatile int64_t*>(&settings[1]) == 3) {}
    const size_t count = context->GetIrInputInstanceInfo(0)->GetInstanceNum();
    *context->GetTilingData<ListTotalTiling>() = {context->GetRequiredInputTensor(2)->GetData<int64_t>()[0], settings[1]};
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + count * 4;
    context->SetBlockDim(count);
    ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(), settings[0]);
    return ge::GRAPH_SUCCESS;
}
IMPL_OP_OPTILING(ListTotal).Tiling(Tile);

namespace ops {
struct ListTotal : OpDef {
    explicit ListTotal(const char* name) : OpDef(name) {
        Input("x").ParamType(DYNAMIC).DataType({ge::DT_FLOAT, ge::DT_INT32});
        Input("bias").ParamType(OPTIONAL).Follow("x");
        Input("offsets").DataTypeList({ge::DT_INT64}).ValueDepend(REQUIRED);
        Input("calls").DataTypeList({ge::DT_INT32});
        Output("total").Follow("x", FollowType::DTYPE);
        Output("calls").DataTypeList({ge::DT_INT32});
        Attr("settings").ListInt();
        AICore().AddConfig("ascend910b");
    }
};
OP_ADD(ListTotal);
}  // namespace ops
