// Constants, and what a core knows of itself.
#pragma once

#include "machine.h"

namespace ascend_sim {
// The launch's workspace, as SetSysWorkspace gave it.
uint8_t*& system_workspace();
}  // namespace ascend_sim

inline int64_t get_block_idx() { return ascend_sim::identity.block; }
inline int64_t get_block_num() { return ascend_sim::identity.blocks; }
inline int64_t get_subblockid() { return ascend_sim::identity.sub_block; }

namespace AscendC {

constexpr uint16_t ONE_BLK_SIZE = ascend_sim::BLOCK_BYTES;
constexpr uint16_t ONE_REPEAT_BYTE_SIZE = ascend_sim::REPEAT_BYTES;
constexpr uint8_t DEFAULT_BLK_STRIDE = 1;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8;
constexpr uint8_t MAX_REPEAT_TIMES = 255;
constexpr uint64_t RESERVED_WORKSPACE = 16 * 1024 * 1024;

inline int64_t GetBlockNum() { return ascend_sim::identity.blocks; }
inline int64_t GetSubBlockIdx() { return ascend_sim::identity.sub_block; }
inline int64_t GetSubBlockNum() { return ascend_sim::identity.sub_blocks; }
inline int64_t GetTaskRation() { return GetSubBlockNum(); }
inline int64_t GetBlockIdx() { return ascend_sim::identity.block * GetSubBlockNum() + GetSubBlockIdx(); }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

inline void SetSysWorkspace(uint8_t* workspace) { ascend_sim::system_workspace() = workspace; }
inline uint8_t* GetSysWorkSpacePtr() { return ascend_sim::system_workspace(); }
inline uint8_t* GetUserWorkspace(uint8_t* workspace) { return workspace + RESERVED_WORKSPACE; }
inline void InitSocState() {}  // each launch starts from a fresh state

template <typename A, typename B>
struct IsSameType : std::is_same<A, B> {};

}  // namespace AscendC
