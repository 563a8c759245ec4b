// Turns a program into x86-64 machine code.
#pragma once

#include "base/target.hpp"
#include "jit/assembly.hpp"
#include "jit/program.hpp"

namespace tilefold::impl::jit::x86 {

// The code keeps this system's calling convention.
Assembly assemble(const Program& program, const Target& target);

}  // namespace tilefold::impl::jit::x86
