// The host's helper functions that the toolkit has from the vendor's opbase library.
#pragma once

#include <cmath>

#include "logging.h"

namespace Ops::Base {

template <typename T>
using IfWhole = std::enable_if_t<std::is_integral_v<T>, T>;

template <typename T>
IfWhole<T> FloorDiv(T a, T b) {
    return b ? a / b : a;
}
template <typename T>
IfWhole<T> CeilDiv(T a, T b) {
    return b ? a / b + (a % b != 0 && (a > 0) == (b > 0)) : a;
}
template <typename T>
IfWhole<T> FloorAlign(T a, T unit) {
    return FloorDiv(a, unit) * unit;
}
template <typename T>
IfWhole<T> CeilAlign(T a, T unit) {
    T aligned;
    return __builtin_mul_overflow(CeilDiv(a, unit), unit, &aligned) ? std::numeric_limits<T>::max() : aligned;
}
template <typename T>
bool IsFloatEqual(T a, T b) {
    return a == b || std::fabs(a - b) <= std::numeric_limits<T>::epsilon();
}

template <typename Rank, typename Axis>
bool CheckAxisBounds(Rank rank, Axis axis) {
    return rank ? int64_t(axis) >= -int64_t(rank) && int64_t(axis) < int64_t(rank) : axis == 0;
}
inline void SetUnknownRank(gert::Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }
inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }
inline void SetUnknownShape(int64_t rank, gert::Shape& shape) {
    for (shape = {}; rank-- > 0;) shape.AppendDim(ge::UNKNOWN_DIM);
}
inline bool IsUnknownShape(const gert::Shape& shape) {
    return std::count(&shape[0], &shape[0] + shape.GetDimNum(), ge::UNKNOWN_DIM);
}
template <typename = void>  // so that it gives way to the one in opbase's own headers
const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape one{1};
    return shape.IsScalar() ? one : shape;
}

inline bool IsRegbaseSocVersion(const gert::ExtendedKernelContext*) { return ascendSimSocFigure("arch") == 3510; }
#define ASCEND_SIM_FIGURE(Name, value) \
    inline uint32_t Name(const gert::ExtendedKernelContext*) { return static_cast<uint32_t>(value); }
ASCEND_SIM_FIGURE(GetAivCoreNum, ascendSimSocFigure("vector_cores"))
ASCEND_SIM_FIGURE(GetAicCoreNum, ascendSimSocFigure("cube_cores"))
ASCEND_SIM_FIGURE(GetUbSize, ascendSimSocFigure("UB"))
ASCEND_SIM_FIGURE(GetWorkspaceSize, platform_ascendc::PlatformAscendC().GetLibApiWorkSpaceSize())
ASCEND_SIM_FIGURE(GetUbBlockSize, 32)
ASCEND_SIM_FIGURE(GetVRegSize, 256)
ASCEND_SIM_FIGURE(GetSimtMaxThreadNum, 2048)
ASCEND_SIM_FIGURE(GetSimtMaxDCacheSize, 131072)
ASCEND_SIM_FIGURE(GetCacheLineSize, 256)
ASCEND_SIM_FIGURE(GetSectorCacheLineSize, 128)
ASCEND_SIM_FIGURE(GetNddmaDcacheSize, 8192)
#undef ASCEND_SIM_FIGURE

template <typename T>
bool GetValueToShape(const gert::Tensor* tensor, gert::Shape& shape) {
    if (!tensor->GetAddr()) return false;
    shape = {};
    for (int64_t i = 0; i < tensor->GetShapeSize(); ++i) shape.AppendDim(tensor->GetData<T>()[i]);
    return true;
}
inline bool GetConstIntToShape(const gert::ExtendedKernelContext* context, int64_t input, gert::Shape& shape) {
    const gert::Tensor* tensor = context->GetInputTensor(input);
    switch (tensor ? tensor->GetDataType() : ge::DT_UNDEFINED) {
        case ge::DT_INT32: return GetValueToShape<int32_t>(tensor, shape);
        case ge::DT_UINT32: return GetValueToShape<uint32_t>(tensor, shape);
        case ge::DT_INT64:
        case ge::DT_UINT64: return GetValueToShape<int64_t>(tensor, shape);
        default: return false;
    }
}
template <typename T>
bool GetConstInt(const gert::ExtendedKernelContext* context, int64_t input, T& value) {
    gert::Shape values;
    if (!GetConstIntToShape(context, input, values)) return false;
    value = static_cast<T>(values[0]);
    return true;
}

inline bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* result) {
    std::vector<int64_t> reversed;
    for (const gert::Shape* shape : shapes) {
        reversed.resize(std::max(reversed.size(), shape->GetDimNum()), 1);
        for (size_t back = 0; back < shape->GetDimNum(); ++back) {
            const int64_t size = shape->GetDim(shape->GetDimNum() - 1 - back);
            OP_CHECK_IF(size != 1 && reversed[back] != 1 && size != reversed[back],
                        OP_LOGE("", "the shapes %s do not broadcast", ToString(shapes).c_str()), return false);
            if (size != 1) reversed[back] = size;
        }
    }
    for (*result = {}; !reversed.empty(); reversed.pop_back()) result->AppendDim(reversed.back());
    return true;
}
inline bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* result) {
    return BroadcastShape({a, b}, result);
}
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs) {
    std::vector<const gert::Shape*> shapes;
    for (size_t input = 0; input < inputs; ++input) {
        shapes.push_back(context->GetInputShape(input));
        OP_CHECK_NULL_WITH_CONTEXT(context, shapes.back());
    }
    return BroadcastShape(shapes, context->GetOutputShape(0)) ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
}
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) {
    return InferShape4Broadcast(context, 2);
}
inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) { return InferShape4Broadcast(context, 1); }

template <typename T>
ge::graphStatus reduced_shape(const gert::Shape* shape, const T* axes, int32_t count, bool keeps, gert::Shape* result) {
    const auto rank = static_cast<int64_t>(shape->GetDimNum());
    for (int32_t i = 0; i < count; ++i) {
        OP_CHECK_IF(!CheckAxisBounds(std::max<int64_t>(rank, 1), axes[i]), OP_LOGE("", "an axis is out of range"),
                    return ge::GRAPH_FAILED);
    }
    gert::Shape reduced;
    for (int64_t axis = 0; axis < rank; ++axis) {
        const bool goes = std::count(axes, axes + count, axis) || std::count(axes, axes + count, axis - rank);
        if (keeps || !goes) reduced.AppendDim(goes ? 1 : shape->GetDim(axis));
    }
    *result = reduced;
    return ge::GRAPH_SUCCESS;
}
template <typename T>
ge::graphStatus ReduceDimsWithKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* result) {
    return reduced_shape(shape, axes, count, true, result);
}
template <typename T>
ge::graphStatus ReduceDimsWithoutKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* result) {
    return reduced_shape(shape, axes, count, false, result);
}

}  // namespace Ops::Base
