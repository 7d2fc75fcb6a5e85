// The graph engine's statuses, dtypes and formats.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ge {

using std::map, std::string, std::vector;
using graphStatus = uint32_t;
using Status = uint32_t;
using char_t = char;
using float32_t = float;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
constexpr graphStatus GRAPH_PARAM_OUT_OF_RANGE = 50331652;
constexpr Status SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
constexpr int32_t kDataTypeSizeBitOffset = 1000;

// The name, the number and the bits of each.
#define ASCEND_SIM_DTYPES(X)                                                                                          \
    X(FLOAT, 0, 32)                                                                                                   \
    X(FLOAT16, 1, 16)                                                                                                 \
    X(INT8, 2, 8)                                                                                                     \
    X(INT32, 3, 32)                                                                                                   \
    X(UINT8, 4, 8) X(INT16, 6, 16) X(UINT16, 7, 16) X(UINT32, 8, 32) X(INT64, 9, 64) X(UINT64, 10, 64)                \
        X(DOUBLE, 11, 64) X(BOOL, 12, 8) X(STRING, 13, 0) X(COMPLEX64, 16, 64) X(COMPLEX128, 17, 128) X(QINT8, 18, 8) \
            X(QINT16, 19, 16) X(QINT32, 20, 32) X(QUINT8, 21, 8) X(QUINT16, 22, 16) X(RESOURCE, 23, 64)               \
                X(DUAL, 25, 40) X(VARIANT, 26, 64) X(BF16, 27, 16) X(UNDEFINED, 28, 0) X(INT4, 29, 4) X(UINT1, 30, 1) \
                    X(INT2, 31, 2) X(UINT2, 32, 2) X(COMPLEX32, 33, 32) X(HIFLOAT8, 34, 8) X(FLOAT8_E5M2, 35, 8)      \
                        X(FLOAT8_E4M3FN, 36, 8) X(FLOAT8_E8M0, 37, 8) X(FLOAT6_E3M2, 38, 6) X(FLOAT6_E2M3, 39, 6)     \
                            X(FLOAT4_E2M1, 40, 4) X(FLOAT4_E1M2, 41, 4) X(HIFLOAT4, 42, 4) X(MAX, 43, 0)
#define ASCEND_SIM_FORMATS(X)                                                                                     \
    X(NCHW, 0)                                                                                                    \
    X(NHWC, 1)                                                                                                    \
    X(ND, 2)                                                                                                      \
    X(NC1HWC0, 3)                                                                                                 \
    X(FRACTAL_Z, 4) X(NC1HWC0_C04, 12) X(FRACTAL_Z_C04, 13) X(CHWN, 14) X(HWCN, 16) X(C1HWNCoC0, 25) X(NDHWC, 27) \
        X(FRACTAL_NZ, 29) X(NCDHW, 30) X(DHWCN, 31) X(NDC1HWC0, 32) X(FRACTAL_Z_3D, 33) X(NC, 35) X(RESERVED, 40) \
            X(NCL, 47) X(FRACTAL_NZ_C0_16, 50) X(FRACTAL_NZ_C0_32, 51) X(MAX, 255)

#define ASCEND_SIM_DTYPE(name, number, bits) DT_##name = number,
#define ASCEND_SIM_FORMAT(name, number) FORMAT_##name = number,
enum DataType { ASCEND_SIM_DTYPES(ASCEND_SIM_DTYPE) };
enum Format { ASCEND_SIM_FORMATS(ASCEND_SIM_FORMAT) };
#undef ASCEND_SIM_FORMAT
#undef ASCEND_SIM_DTYPE

// A type of less than a byte gives 1000 and its bits.
inline int GetSizeByDataType(DataType type) {
#define ASCEND_SIM_DTYPE(name, number, bits) \
    if (type == number) return !bits ? -1 : bits % 8 ? kDataTypeSizeBitOffset + bits : bits / 8;
    ASCEND_SIM_DTYPES(ASCEND_SIM_DTYPE)
#undef ASCEND_SIM_DTYPE
    return -1;
}
inline int64_t GetSizeInBytes(int64_t count, DataType type) {
    const int size = GetSizeByDataType(type);
    return size < 0 || count < 0           ? -1
           : size > kDataTypeSizeBitOffset ? (count * (size - kDataTypeSizeBitOffset) + 7) / 8
                                           : count * size;
}
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }

class AscendString {
public:
    AscendString(const char* text = "") : text_(text) {}
    const char* GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }
    bool operator==(const AscendString& other) const { return text_ == other.text_; }

private:
    std::string text_;
};

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& length) {
        const int size = GetSizeByDataType(type);
        if (size > 0) length = static_cast<uint32_t>(size);
        return size > 0;
    }
    static std::string DataTypeToSerialString(DataType type) {
#define ASCEND_SIM_DTYPE(name, number, bits) \
    if (type == number) return type == DT_BF16 ? "DT_BFLOAT16" : "DT_" #name;
        ASCEND_SIM_DTYPES(ASCEND_SIM_DTYPE)
#undef ASCEND_SIM_DTYPE
        return "UNDEFINED";
    }
    static std::string FormatToSerialString(Format format) {
#define ASCEND_SIM_FORMAT(name, number) \
    if (format == number) return #name;
        ASCEND_SIM_FORMATS(ASCEND_SIM_FORMAT)
#undef ASCEND_SIM_FORMAT
        return "RESERVED";
    }
    static AscendString DataTypeToAscendString(DataType type) { return DataTypeToSerialString(type).c_str(); }
    static AscendString FormatToAscendString(Format format) { return FormatToSerialString(format).c_str(); }
};

class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& sizes) : sizes_(sizes) {}
    size_t GetDimNum() const { return sizes_.size(); }
    int64_t GetDim(size_t axis) const { return axis < sizes_.size() ? sizes_[axis] : 0; }
    std::vector<int64_t> GetDims() const { return sizes_; }
    int64_t GetShapeSize() const {
        int64_t count = !sizes_.empty();
        for (const int64_t size : sizes_) count *= size;
        return count;
    }

private:
    std::vector<int64_t> sizes_;
};

}  // namespace ge

#define ASCEND_SIM_DTYPE(name, number, bits) C_DT_##name = number,
#define ASCEND_SIM_FORMAT(name, number) C_FORMAT_##name = number,
enum C_DataType { ASCEND_SIM_DTYPES(ASCEND_SIM_DTYPE) };
enum C_Format { ASCEND_SIM_FORMATS(ASCEND_SIM_FORMAT) };
#undef ASCEND_SIM_FORMAT
#undef ASCEND_SIM_DTYPE
