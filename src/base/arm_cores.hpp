// What the library knows of Arm's cores and its licensees', by the number in their MIDR register.
#pragma once

#include <cstdint>
#include <string>

#include "base/error.hpp"

namespace tilefold::impl {

constexpr uint32_t kAppleCore = 0x61000000;

struct ArmCore {
  std::string name;
  int vector_units = 2;
  bool has_slow_bf16 = false;  // Its bf16 product takes as long as two FMAs, or longer.
};

inline ArmCore describe_arm_core(uint32_t id) {
  const uint32_t maker = id >> 24;
  const uint32_t part = id >> 4 & 0xfff;
  if (maker == kAppleCore >> 24) return {"Apple silicon", 4, true};
  switch (maker << 12 | part) {
    case 0x41d08: return {"Arm Cortex-A72"};
    case 0x41d0b: return {"Arm Cortex-A76"};
    case 0x41d0c: return {"Arm Neoverse N1"};
    case 0x41d49: return {"Arm Neoverse N2"};
    case 0x41d40: return {"Arm Neoverse V1", 4};
    case 0x41d4f: return {"Arm Neoverse V2", 4};
    case 0x41d84: return {"Arm Neoverse V3", 4};
    case 0x41d44: return {"Arm Cortex-X1", 4};
    case 0x41d48: return {"Arm Cortex-X2", 4};
    case 0x41d4e: return {"Arm Cortex-X3", 4};
    case 0x41d82: return {"Arm Cortex-X4", 4};
    default: return {concat("Arm core ", part, " of maker ", maker)};
  }
}

}  // namespace tilefold::impl
