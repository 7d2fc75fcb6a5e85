// From registers into the unified buffer. Each instruction has its present name and its earlier one.
#pragma once

#include "machine.h"

namespace AscendC::Reg {

#define ASCEND_SIM_STORES(Name)                                                                                    \
    template <typename T, StoreDist dist = StoreDist::DIST_NORM, typename U>                                       \
    void Name(T* dst, U& src, ASCEND_SIM_MASK) {                                                                   \
        sim::store({#Name, site}, dist, {dst}, mask, sim::lanes(src));                                             \
    }                                                                                                              \
    template <typename T, StoreDist dist = StoreDist::DIST_NORM, typename U>                                       \
    void Name(T* dst, U& src, AddrReg offset, ASCEND_SIM_MASK) {                                                   \
        sim::store({#Name, site}, dist, {dst, offset.bytes}, mask, sim::lanes(src));                               \
    }                                                                                                              \
    template <typename T, PostLiteral post, StoreDist dist = StoreDist::DIST_NORM, typename U>                     \
    void Name(T*& dst, U& src, int32_t stride, ASCEND_SIM_MASK) {                                                  \
        sim::store({#Name, site}, dist, sim::step<post>(dst, stride * int64_t{sizeof(T)}), mask, sim::lanes(src)); \
    }                                                                                                              \
    template <typename T, StoreDist dist, typename U>                                                              \
    void Name(T* dst, U& src0, U& src1, ASCEND_SIM_MASK) {                                                         \
        sim::store({#Name, site}, dist, {dst}, mask, sim::lanes(src0), sim::lanes(src1));                          \
    }                                                                                                              \
    template <typename T, StoreDist dist, typename U>                                                              \
    void Name(T* dst, U& src0, U& src1, AddrReg offset, ASCEND_SIM_MASK) {                                         \
        sim::store({#Name, site}, dist, {dst, offset.bytes}, mask, sim::lanes(src0), sim::lanes(src1));            \
    }                                                                                                              \
    template <typename T, DataCopyMode, typename U>                                                                \
    void Name(T* dst, U& src, uint32_t blockStride, ASCEND_SIM_MASK) {                                             \
        sim::store_blocks({#Name, site}, {dst}, blockStride, mask, sim::lanes(src));                               \
    }                                                                                                              \
    template <typename T, DataCopyMode, PostLiteral post, typename U>                                              \
    void Name(T*& dst, U& src, uint32_t blockStride, uint32_t repeatStride, ASCEND_SIM_MASK) {                     \
        sim::store_blocks({#Name, site}, sim::step<post>(dst, repeatStride * ONE_BLOCK_SIZE), blockStride, mask,   \
                          sim::lanes(src));                                                                        \
    }                                                                                                              \
    template <typename T, MaskDist dist = MaskDist::DIST_NORM>                                                     \
    void Name(T* dst, const MaskReg& src, AddrReg offset = {}, Site site = Site()) {                               \
        sim::store_mask({#Name, site}, nullptr, {dst, offset.bytes}, src, dist == MaskDist::DIST_PACK ? 2 : 1);    \
    }                                                                                                              \
    template <typename T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>                                   \
    void Name(T*& dst, const MaskReg& src, int32_t bytes, Site site = Site()) {                                    \
        sim::store_mask({#Name, site}, nullptr, sim::step<post>(dst, bytes), src,                                  \
                        dist == MaskDist::DIST_PACK ? 2 : 1);                                                      \
    }
ASCEND_SIM_STORES(StoreAlign)
ASCEND_SIM_STORES(DataCopy)
#undef ASCEND_SIM_STORES

#define ASCEND_SIM_STORES(Name)                                                                             \
    template <typename T, PostLiteral post = PostLiteral::POST_MODE_UPDATE, typename U>                     \
    void Name(T*& dst, U& src, UnalignReg& tail, uint32_t count, Site site = Site()) {                      \
        const uint64_t bytes = count * sizeof(T);                                                           \
        const sim::Place place =                                                                            \
            post == PostLiteral::POST_MODE_UPDATE ? sim::step<post>(dst, bytes) : sim::Place{dst};          \
        sim::store_unaligned({#Name, site}, &tail, place, sim::lanes(src), bytes);                          \
    }                                                                                                       \
    template <typename T, PostLiteral post = PostLiteral::POST_MODE_UPDATE, typename U,                     \
              typename = typename U::RegType>                                                               \
    void Name(T* dst, U& src, UnalignReg& tail, Site site = Site()) {                                       \
        sim::store_squeezed({#Name, site}, tail, post, dst, sim::lanes(src));                               \
    }                                                                                                       \
    template <typename T>                                                                                   \
    void Name(T*& dst, const MaskReg& src, UnalignReg& tail, Site site = Site()) {                          \
        const sim::Place place = sim::step<PostLiteral::POST_MODE_UPDATE>(dst, ONE_BLOCK_SIZE / sizeof(T)); \
        sim::store_mask({#Name, site}, &tail, place, src, sizeof(T));                                       \
    }                                                                                                       \
    template <typename T, PostLiteral post = PostLiteral::POST_MODE_UPDATE>                                 \
    void Name##Post(T*& dst, UnalignReg& tail, int32_t stride, Site site = Site()) {                        \
        sim::step<post>(dst, stride * int64_t{sizeof(T)});                                                  \
        sim::end_unaligned_stores({#Name "Post", site}, tail);                                              \
    }                                                                                                       \
    template <typename T>                                                                                   \
    void Name##Post(T*, UnalignReg& tail, Site site = Site()) {                                             \
        sim::end_unaligned_stores({#Name "Post", site}, tail);                                              \
    }
ASCEND_SIM_STORES(StoreUnAlign)
ASCEND_SIM_STORES(DataCopyUnAlign)
#undef ASCEND_SIM_STORES

template <typename T, typename U, typename = typename U::RegType>
void Store(T* dst, U& src, uint32_t count = U::REG_NUM * VECTOR_REG_WIDTH / sizeof(T), Site site = Site()) {
    sim::store_unaligned({"Store", site}, nullptr, {dst}, sim::lanes(src), count * sizeof(T));
}

#define ASCEND_SIM_STORES(Name)                                                        \
    template <typename T, typename = DefaultType, typename U, typename V>              \
    void Name(T* base, U& src, V& index, ASCEND_SIM_MASK) {                            \
        sim::scatter({#Name, site}, {base}, mask, sim::lanes(src), sim::lanes(index)); \
    }
ASCEND_SIM_STORES(Scatter)
ASCEND_SIM_STORES(DataCopyScatter)
#undef ASCEND_SIM_STORES

}  // namespace AscendC::Reg
