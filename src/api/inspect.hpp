// These functions show the `tilefold` command the library's view of the CPU, and its plans. They
// are neither installed nor exported.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "ops/core/explanation.hpp"

namespace tilefold::inspect {

struct Machine {
  std::string cpu_name;
  std::string isa;           // In use.
  std::string best_isa;      // What the CPU offers; TILEFOLD_ISA may cap it.
  bool interpreted = false;  // No native back end is in use: correct, but slow.
  int lanes = 0;             // f32 values in a vector.
  size_t l1_bytes = 0;
  size_t l2_bytes = 0;
  size_t l3_bytes = 0;
};

Machine machine();

using impl::Description;
using impl::Explanation;

// Explains the plan of a call. `call` must make one call of the public API that takes an
// operation's tensors. That call then only finds the plan that it would run, and uses no data.
// No other thread may use the library meanwhile.
Explanation explain(const std::function<void()>& call);

}  // namespace tilefold::inspect
