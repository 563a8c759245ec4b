// Describes a CPU to the planners, and finds the description of this machine.
#pragma once

#include "base/target.hpp"
#include "base/tuning.hpp"

namespace tilefold::impl {

// All that planning knows of a machine. It is plain data, so that tests can plan for any.
struct Cpu {
  Target target;
  Tuning tuning{};

  const Costs& costs() const { return tuning.costs; }

  // Gives the cycles of one operation on this many floats.
  double cycles_for(double floats) const { return floats / target.lanes * tuning.vector_cycles; }

  // Whether bf16 is best multiplied as it is, and not as f32.
  bool multiplies_bf16() const {
    return target.has_matrices || (target.has_bf16 && !tuning.avoids_bf16);
  }
};

// Each architecture has these two in its own folder.
bool can_run(Isa isa);
void fit_to_this_cpu(Tuning& tuning, const Target& target);

// Gives the first back end that this machine can run, of `cap` and its fallbacks. Another
// architecture's name caps nothing, so that one setting serves a mixed fleet.
Isa best_isa(Isa cap);
Isa best_isa();

// Gives this machine, capped by TILEFOLD_ISA, which is read once, and by a refusal of AMX.
const Cpu& host_cpu();

}  // namespace tilefold::impl
