// Finds what an Arm CPU can run, and how fast.
#include "base/cpu.hpp"

#include "base/arm_cores.hpp"
#include "base/os.hpp"

namespace tilefold::impl {

bool can_run(Isa isa) {
  switch (isa) {
    case Isa::neon: return true;
    case Isa::neon_dot: return os::arm_features().dot;
    case Isa::neon_i8mm: return can_run(Isa::neon_dot) && os::arm_features().i8mm;
    case Isa::neon_bf16: return can_run(Isa::neon_i8mm) && os::arm_features().bf16;
    default: return isa == Isa::interpreter;
  }
}

// These come from the makers' descriptions, and none has been fitted to timings. The constants that
// tools/fit prints for a CPU go here.
void fit_to_this_cpu(Tuning& tuning, const Target& /*target*/) {
  const ArmCore core = describe_arm_core(os::arm_core_id());
  tuning.issue_rate = core.vector_units;
  tuning.load_cycles = 2.0 / core.vector_units;
  tuning.avoids_bf16 = core.has_slow_bf16;
  tuning.follows_weights = true;
  tuning.costs.l3_bandwidth = 16;
}

}  // namespace tilefold::impl
