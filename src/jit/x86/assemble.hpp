// Turns a program into x86-64 machine code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/cpu.hpp"
#include "jit/program.hpp"

namespace tilefold::impl::jit::x86 {

// The bytes are constants and then code, for the System V calling convention. They run at any
// 64-byte boundary.
struct Assembly {
  std::vector<uint8_t> bytes;
  size_t entry = 0;
};

Assembly assemble(const Program& program, const Target& target);

}  // namespace tilefold::impl::jit::x86
