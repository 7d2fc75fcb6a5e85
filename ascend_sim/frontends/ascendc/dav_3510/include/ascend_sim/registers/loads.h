// From the unified buffer into registers. Each instruction has its present name and its earlier one.
#pragma once

#include "machine.h"

namespace AscendC::Reg {

#define ASCEND_SIM_LOADS(Name)                                                                                  \
    template <typename T, LoadDist dist = LoadDist::DIST_NORM, typename U, typename = typename U::RegType>      \
    void Name(U& dst, T* src, Site site = Site()) {                                                             \
        sim::load({#Name, site}, dist, {src}, sim::lanes(dst));                                                 \
    }                                                                                                           \
    template <typename T, LoadDist dist = LoadDist::DIST_NORM, typename U, typename = typename U::RegType>      \
    void Name(U& dst, T* src, AddrReg offset, Site site = Site()) {                                             \
        sim::load({#Name, site}, dist, {src, offset.bytes}, sim::lanes(dst));                                   \
    }                                                                                                           \
    template <typename T, PostLiteral post, LoadDist dist = LoadDist::DIST_NORM, typename U,                    \
              typename = typename U::RegType>                                                                   \
    void Name(U& dst, T*& src, int32_t stride, Site site = Site()) {                                            \
        sim::load({#Name, site}, dist, sim::step<post>(src, stride * int64_t{sizeof(T)}), sim::lanes(dst));     \
    }                                                                                                           \
    template <typename T, LoadDist dist, typename U>                                                            \
    void Name(U& dst0, U& dst1, T* src, AddrReg offset = {}, Site site = Site()) {                              \
        sim::load({#Name, site}, dist, {src, offset.bytes}, sim::lanes(dst0), sim::lanes(dst1));                \
    }                                                                                                           \
    template <typename T, PostLiteral post, LoadDist dist, typename U>                                          \
    void Name(U& dst0, U& dst1, T*& src, int32_t stride, Site site = Site()) {                                  \
        sim::load({#Name, site}, dist, sim::step<post>(src, stride * int64_t{sizeof(T)}), sim::lanes(dst0),     \
                  sim::lanes(dst1));                                                                            \
    }                                                                                                           \
    template <typename T, DataCopyMode, typename U>                                                             \
    void Name(U& dst, T* src, uint32_t blockStride, ASCEND_SIM_MASK) {                                          \
        sim::load_blocks({#Name, site}, {src}, blockStride, mask, sim::lanes(dst));                             \
    }                                                                                                           \
    template <typename T, DataCopyMode, PostLiteral post, typename U>                                           \
    void Name(U& dst, T*& src, uint32_t blockStride, uint32_t repeatStride, ASCEND_SIM_MASK) {                  \
        sim::load_blocks({#Name, site}, sim::step<post>(src, repeatStride * ONE_BLOCK_SIZE), blockStride, mask, \
                         sim::lanes(dst));                                                                      \
    }                                                                                                           \
    template <typename T, MaskDist dist = MaskDist::DIST_NORM>                                                  \
    void Name(MaskReg& dst, T* src, AddrReg offset = {}, Site site = Site()) {                                  \
        sim::load_mask({#Name, site}, dist, {src, offset.bytes}, dst);                                          \
    }                                                                                                           \
    template <typename T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>                                \
    void Name(MaskReg& dst, T*& src, int32_t bytes, Site site = Site()) {                                       \
        sim::load_mask({#Name, site}, dist, sim::step<post>(src, bytes), dst);                                  \
    }
ASCEND_SIM_LOADS(LoadAlign)
ASCEND_SIM_LOADS(DataCopy)
#undef ASCEND_SIM_LOADS

#define ASCEND_SIM_LOADS(Name)                                                                                \
    template <typename T>                                                                                     \
    void Name##Pre(UnalignReg& head, T*, AddrReg = {}) {                                                      \
        head.is_prepared = true;                                                                              \
    }                                                                                                         \
    template <typename T, typename U>                                                                         \
    void Name(U& dst, UnalignReg& head, T* src, Site site = Site()) {                                         \
        sim::load_unaligned({#Name, site}, &head, {src}, sim::lanes(dst));                                    \
    }                                                                                                         \
    template <typename T, PostLiteral post = PostLiteral::POST_MODE_UPDATE, typename U>                       \
    void Name(U& dst, UnalignReg& head, T*& src, uint32_t stride, Site site = Site()) {                       \
        sim::load_unaligned({#Name, site}, &head, sim::step<post>(src, stride * sizeof(T)), sim::lanes(dst)); \
    }                                                                                                         \
    template <typename T, typename U>                                                                         \
    void Name(U& dst, UnalignReg& head, T*& src, AddrReg& offset, uint32_t, Site site = Site()) {             \
        sim::load_unaligned({#Name, site}, &head, {src, offset.bytes}, sim::lanes(dst));                      \
    }
ASCEND_SIM_LOADS(LoadUnAlign)
ASCEND_SIM_LOADS(DataCopyUnAlign)
#undef ASCEND_SIM_LOADS

template <typename T, typename U, typename = typename U::RegType>
void Load(U& dst, T* src, Site site = Site()) {
    sim::load_unaligned({"Load", site}, nullptr, {src}, sim::lanes(dst));
}

#define ASCEND_SIM_LOADS(Name)                                                                     \
    template <typename = DefaultType, typename T, typename = DefaultType, typename U, typename V>  \
    void Name(U& dst, T* base, V& index, ASCEND_SIM_MASK) {                                        \
        sim::gather({#Name, site}, {base}, sizeof(T), mask, sim::lanes(dst), sim::lanes(index));   \
    }                                                                                              \
    template <typename T, typename U, typename V>                                                  \
    void Name##B(U& dst, T* base, V& offsets, ASCEND_SIM_MASK) {                                   \
        sim::gather_blocks({#Name "B", site}, {base}, mask, sim::lanes(dst), sim::lanes(offsets)); \
    }
ASCEND_SIM_LOADS(Gather)
ASCEND_SIM_LOADS(DataCopyGather)
#undef ASCEND_SIM_LOADS

}  // namespace AscendC::Reg
