/* Written for ascend-sim, which is independent of Huawei. This is not the vendor's header. */
#ifndef ASCEND_SIM_PLATFORM_ASCENDC_H
#define ASCEND_SIM_PLATFORM_ASCENDC_H

#include <cstdint>

// A figure of the simulated SoC, by its name in chips.py.
extern "C" uint64_t ascendSimSocFigure(const char* name);

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };

class PlatformAscendC {
public:
    uint32_t GetCoreNumAic() const { return static_cast<uint32_t>(ascendSimSocFigure("cube_cores")); }
    uint32_t GetCoreNumAiv() const { return static_cast<uint32_t>(ascendSimSocFigure("vector_cores")); }
    uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
    uint32_t GetLibApiWorkSpaceSize() const { return 16 * 1024 * 1024; }

    void GetCoreMemSize(CoreMemType memory, uint64_t& size) const {
        const char* const names[] = {"L0_A", "L0_B", "L0_C", "L1", "L2", "UB", "HBM", "FB", "BT", "RESERVED"};
        size = ascendSimSocFigure(names[static_cast<int>(memory)]);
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
