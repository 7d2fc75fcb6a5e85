// The element-wise functions of the high-level API.
//
// On a card each is a series of instructions with a polynomial of its own. Here it is the host's function, rounded
// once, and it needs no temporary buffer.
#pragma once

#include "vector_forms.h"

namespace AscendC {

#define ASCEND_SIM_LIBRARY_FORMS(Name, Parameters, size, ...)                                                \
    template <typename T, bool isReuseSource = false, bool = false>                                          \
    void Name(const LocalTensor<T>& dst, Parameters, uint32_t count, Site site = Site()) {                   \
        using namespace ascend_sim;                                                                          \
        apply(formulas::Name, first(count), site, strided(dst), __VA_ARGS__);                                \
    }                                                                                                        \
    template <typename T, bool isReuseSource = false, bool = false>                                          \
    void Name(const LocalTensor<T>& dst, Parameters, const LocalTensor<uint8_t>&, uint32_t count,            \
              Site site = Site()) {                                                                          \
        using namespace ascend_sim;                                                                          \
        apply(formulas::Name, first(count), site, strided(dst), __VA_ARGS__);                                \
    }                                                                                                        \
    template <typename T, bool isReuseSource = false, bool = false>                                          \
    void Name(const LocalTensor<T>& dst, Parameters, const LocalTensor<uint8_t>& = {}, Site site = Site()) { \
        using namespace ascend_sim;                                                                          \
        apply(formulas::Name, first(size), site, strided(dst), __VA_ARGS__);                                 \
    }

#define ASCEND_SIM_TENSOR(name) const LocalTensor<T>& name
#define ASCEND_SIM_VALUE const std::common_type_t<T>& value
#define ASCEND_SIM_FUNCTION(Name)                                                                     \
    ASCEND_SIM_FORMULA(Name)                                                                          \
    ASCEND_SIM_LIBRARY_FORMS(Name, ASCEND_SIM_TENSOR(src), src.GetSize(), strided(src))               \
    template <typename T, bool isReuseSource = false, template <typename> class Tensor = LocalTensor> \
    void Name(const Tensor<T>& dst, const Tensor<T>& src, uint32_t count) { /* for pointers */        \
        Name(dst, src, count, ASCEND_SIM_CALLER);                                                     \
    }
#define ASCEND_SIM_FUNCTION_OF_TWO(Name)                                                                              \
    ASCEND_SIM_FORMULA(Name)                                                                                          \
    ASCEND_SIM_LIBRARY_FORMS(Name, ASCEND_SIM_LIST(ASCEND_SIM_TENSOR(src0), ASCEND_SIM_TENSOR(src1)), src0.GetSize(), \
                             strided(src0), strided(src1))

ASCEND_SIM_FUNCTION(Acos)
ASCEND_SIM_FUNCTION(Acosh)
ASCEND_SIM_FUNCTION(Asin)
ASCEND_SIM_FUNCTION(Asinh)
ASCEND_SIM_FUNCTION(Atan)
ASCEND_SIM_FUNCTION(Atanh)
ASCEND_SIM_FUNCTION(Ceil)
ASCEND_SIM_FUNCTION(Cos)
ASCEND_SIM_FUNCTION(Cosh)
ASCEND_SIM_FUNCTION(Erf)
ASCEND_SIM_FUNCTION(Erfc)
ASCEND_SIM_FUNCTION(FasterGelu)
ASCEND_SIM_FUNCTION(Floor)
ASCEND_SIM_FUNCTION(Frac)
ASCEND_SIM_FUNCTION(Gelu)
ASCEND_SIM_FUNCTION(Lgamma)
ASCEND_SIM_FUNCTION(Log)
ASCEND_SIM_FUNCTION(Log10)
ASCEND_SIM_FUNCTION(Log2)
ASCEND_SIM_FUNCTION(Round)
ASCEND_SIM_FUNCTION(Sigmoid)
ASCEND_SIM_FUNCTION(Sign)
ASCEND_SIM_FUNCTION(Silu)
ASCEND_SIM_FUNCTION(Sin)
ASCEND_SIM_FUNCTION(Sinh)
ASCEND_SIM_FUNCTION(Tan)
ASCEND_SIM_FUNCTION(Tanh)
ASCEND_SIM_FUNCTION(Trunc)
ASCEND_SIM_FUNCTION_OF_TWO(Fmod)
ASCEND_SIM_FUNCTION_OF_TWO(GeGLU)
ASCEND_SIM_FUNCTION_OF_TWO(Power)
ASCEND_SIM_FUNCTION_OF_TWO(ReGlu)
ASCEND_SIM_FUNCTION_OF_TWO(Xor)
ASCEND_SIM_LIBRARY_FORMS(Power, ASCEND_SIM_LIST(ASCEND_SIM_TENSOR(src), ASCEND_SIM_VALUE), src.GetSize(), strided(src),
                         scalar<T>(value))
ASCEND_SIM_LIBRARY_FORMS(Power, ASCEND_SIM_LIST(ASCEND_SIM_VALUE, ASCEND_SIM_TENSOR(src)), src.GetSize(),
                         scalar<T>(value), strided(src))

// The vendor's Taylor series is more exact than its instruction. Here both are the host's function.
template <typename T, uint8_t taylorExpandLevel, bool isReuseSource = false>
void Exp(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, Site site = Site()) {
    Exp(dst, src, static_cast<int32_t>(count), site);
}
template <typename T, uint8_t taylorExpandLevel, bool isReuseSource = false>
void Exp(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&, uint32_t count,
         Site site = Site()) {
    Exp(dst, src, static_cast<int32_t>(count), site);
}

ASCEND_SIM_FORMULA(SwiGLU)
ASCEND_SIM_LIBRARY_FORMS(SwiGLU,
                         ASCEND_SIM_LIST(ASCEND_SIM_TENSOR(src0), ASCEND_SIM_LIST(ASCEND_SIM_TENSOR(src1), float beta)),
                         src0.GetSize(), strided(src0), strided(src1), scalar<float>(beta))

ASCEND_SIM_FORMULA(Swish)
template <typename T, bool isReuseSource = false>
void Swish(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, ASCEND_SIM_VALUE, Site site = Site()) {
    using namespace ascend_sim;
    apply(formulas::Swish, first(count), site, strided(dst), strided(src), scalar<T>(value));
}

template <typename T, typename U, bool isReuseSource = false>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, std::common_type_t<U> value,
          const LocalTensor<uint8_t>&, uint32_t count, Site site = Site()) {
    Axpy(dst, src, value, static_cast<int32_t>(count), site);
}

// As in the vendor's code, each step rounds to half.
ASCEND_SIM_FORMULA(AscendQuant)
template <typename T, bool isReuseSource = false>
void AscendQuant(const LocalTensor<int8_t>& dst, const LocalTensor<T>& src, float scale, float offset, uint32_t count,
                 Site site = Site()) {
    using namespace ascend_sim;
    apply(formulas::AscendQuant, first(count), site, strided(dst), strided(src), scalar<half>(scale),
          scalar<half>(offset));
}
template <typename T, bool isReuseSource = false>
void AscendQuant(const LocalTensor<int8_t>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&, float scale,
                 float offset, uint32_t count, Site site = Site()) {
    AscendQuant(dst, src, scale, offset, count, site);
}

#define ASCEND_SIM_CLAMP(Name)                                                                                     \
    ASCEND_SIM_FORMULA(Name)                                                                                       \
    template <typename T, bool isReuseSource = false>                                                              \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, ASCEND_SIM_VALUE, uint32_t count,              \
              Site site = Site()) {                                                                                \
        using namespace ascend_sim;                                                                                \
        apply(formulas::Name, first(count), site, strided(dst), strided(src), scalar<T>(value));                   \
    }                                                                                                              \
    template <typename T, bool isReuseSource = false>                                                              \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&, ASCEND_SIM_VALUE, \
              uint32_t count, Site site = Site()) {                                                                \
        Name(dst, src, value, count, site);                                                                        \
    }
ASCEND_SIM_CLAMP(ClampMax)
ASCEND_SIM_CLAMP(ClampMin)

}  // namespace AscendC
