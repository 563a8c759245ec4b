// Linux's permission to use AMX. With it, every signal stack of the process must have room for the
// tiles, so it is asked for only when matrices are about to be used. The first answer stands.
#pragma once

#include <stdexcept>

#include "base/cpu.hpp"

namespace tilefold::impl {

// Whether Linux could give it. This asks for nothing.
bool system_supports_matrices();

// Asks, if the target needs it.
bool may_use_matrices(const Target& target);
bool were_matrices_refused();

// From making a kernel with matrices. The plan is then made again for `without_matrices`.
class MatricesRefused : public std::runtime_error {
 public:
  MatricesRefused() : std::runtime_error("Linux refuses the use of AMX") {}
};

// It multiplies bf16 in f32, so it needs no weights that were packed for matrices.
Cpu without_matrices(Cpu cpu);

}  // namespace tilefold::impl
