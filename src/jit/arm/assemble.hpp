// Turns a program into AArch64 machine code, on any host.
#pragma once

#include <vector>

#include "base/target.hpp"
#include "jit/arm/encoding.hpp"
#include "jit/assembly.hpp"
#include "jit/program.hpp"

namespace tilefold::impl::jit::arm {

using Constant = std::array<uint32_t, 4>;

// The constants come just before the lines.
struct Listing {
  std::vector<Line> lines;
  std::vector<Constant> constants;
};

// The code keeps the calling conventions of both Linux and Apple.
Listing translate(const Program& program, const Target& target);

Assembly encode(const Listing& listing);

}  // namespace tilefold::impl::jit::arm
