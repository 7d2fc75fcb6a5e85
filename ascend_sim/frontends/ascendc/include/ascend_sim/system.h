// What a core knows of itself.
#pragma once

#include "constants.h"

namespace ascend_sim {
// The launch's workspace, as SetSysWorkspace gave it.
uint8_t*& system_workspace();
}  // namespace ascend_sim

inline int64_t get_block_idx() { return ascend_sim::identity.block; }
inline int64_t get_block_num() { return ascend_sim::identity.blocks; }
inline int64_t get_subblockid() { return ascend_sim::identity.sub_block; }

namespace AscendC {

inline int64_t GetBlockNum() { return ascend_sim::identity.blocks; }
inline int64_t GetSubBlockIdx() { return ascend_sim::identity.sub_block; }
inline int64_t GetSubBlockNum() { return ascend_sim::identity.sub_blocks; }
inline int64_t GetTaskRation() { return GetSubBlockNum(); }
inline int64_t GetBlockIdx() { return ascend_sim::identity.block * GetSubBlockNum() + GetSubBlockIdx(); }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

inline uint8_t* GetSysWorkSpacePtr() { return ascend_sim::system_workspace(); }
inline void SetSysWorkspaceForce(uint8_t* workspace) { ascend_sim::system_workspace() = workspace; }
inline void SetSysWorkspace(uint8_t* workspace) {
    if (!GetSysWorkSpacePtr()) SetSysWorkspaceForce(workspace);
}
// Once the system's workspace is set, the argument does not count.
inline uint8_t* GetUserWorkspace(uint8_t* workspace) {
    return (GetSysWorkSpacePtr() ? GetSysWorkSpacePtr() : workspace) + RESERVED_WORKSPACE;
}
inline void InitSocState() {}          // each launch starts from a fresh state
inline void ICachePreLoad(int64_t) {}  // it changes no value
#define PRELOAD(length) ::AscendC::ICachePreLoad(length)

}  // namespace AscendC

using AscendC::GetSysWorkSpacePtr;
