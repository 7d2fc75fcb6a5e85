/* Written for ascend-sim, which is independent of Huawei. This is not the vendor's header. */
#ifndef ASCEND_SIM_PLATFORM_ASCENDC_H
#define ASCEND_SIM_PLATFORM_ASCENDC_H

#include <cstdint>

// A figure of the simulated SoC, by its name in chips.py.
extern "C" uint64_t ascendSimSocFigure(const char* name);

enum class NpuArch : uint32_t {
    DAV_1001 = 1001,
    DAV_2002 = 2002,
    DAV_2102 = 2102,
    DAV_2201 = 2201,
    DAV_3002 = 3002,
    DAV_3003 = 3003,
    DAV_3004 = 3004,
    DAV_3102 = 3102,
    DAV_3113 = 3113,
    DAV_3505 = 3505,
    DAV_3510 = 3510,
    DAV_5102 = 5102,
    DAV_RESV = 0xFFFF,
};

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };

class PlatFormInfos {
public:
    uint32_t GetCoreNum() const { return static_cast<uint32_t>(ascendSimSocFigure("vector_cores")); }
    void GetLocalMemSize(LocalMemType memory, uint64_t& size) const {
        const char* const names[] = {"L0_A", "L0_B", "L0_C", "L1", "L2", "UB", "HBM", "FB", "BT", "RESERVED"};
        size = ascendSimSocFigure(names[static_cast<int>(memory)]);
    }
    // It has none of the vendor's tables of text.
    template <typename... Names>
    bool GetPlatformRes(const Names&...) const {
        return false;
    }
    template <typename... Names>
    bool GetPlatformResWithLock(const Names&...) const {
        return false;
    }
    template <typename Text>
    uint32_t GetCoreNumByType(const Text& type) const {
        return static_cast<uint32_t>(ascendSimSocFigure(type[0] == 'V' ? "vector_cores" : "cube_cores"));
    }
};

}  // namespace fe

namespace platform_ascendc {

using CoreMemType = fe::LocalMemType;
enum class SocVersion {
    ASCEND910,
    ASCEND910B,
    ASCEND310P,
    ASCEND310B,
    ASCEND950,
    ASCEND910_55,
    AS31XM1,
    ASCEND031,
    ASCEND035,
    ASCEND310,
    ASCEND610,
    ASCEND610Lite,
    ASCEND910_93,
    BS9SX1A,
    BS9SX2A,
    MC61AM21A,
    MC62CM12A,
    KIRINX90,
    KIRIN9030,
    ASCEND350,
    RESERVED_VERSION = 99999,
    ASCEND910_95 = ASCEND950,
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(const fe::PlatFormInfos* = nullptr) {}

    uint32_t GetCoreNumAic() const { return static_cast<uint32_t>(ascendSimSocFigure("cube_cores")); }
    uint32_t GetCoreNumAiv() const { return static_cast<uint32_t>(ascendSimSocFigure("vector_cores")); }
    uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
    uint32_t GetLibApiWorkSpaceSize() const { return 16 * 1024 * 1024; }

    void GetCoreMemSize(CoreMemType memory, uint64_t& size) const { fe::PlatFormInfos().GetLocalMemSize(memory, size); }
    NpuArch GetCurNpuArch() const { return static_cast<NpuArch>(ascendSimSocFigure("arch")); }
    // As in the vendor's library, an A3 counts as ASCEND910B.
    SocVersion GetSocVersion() const {
        return GetCurNpuArch() == NpuArch::DAV_2201 ? SocVersion::ASCEND910B : SocVersion::ASCEND950;
    }
    uint32_t GetCoreNumVector() const { return 0; }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        const uint32_t ratio = cubes && cubes <= vectors ? vectors / cubes : 1;
        return (slices + ratio - 1) / ratio;
    }
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        return CalcTschBlockDim(slices, cubes, vectors);
    }
};

class PlatformAscendCManager {
public:
    // It describes the simulated SoC, whatever name it is given.
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC platform;
        return &platform;
    }
};

}  // namespace platform_ascendc

#endif
