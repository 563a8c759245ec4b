// Gets the system's permission to use AMX. With it, every signal stack of the process must have
// room for AMX's registers, so the library asks only just before it uses them, and only once.
#pragma once

#include <stdexcept>

#include "base/cpu.hpp"

namespace tilefold::impl {

// Asks for the permission if the target needs it and it has not been asked for.
bool may_use_matrices(const Target& target);
bool were_matrices_refused();

// Making a kernel with matrices throws this if they are refused. The plan is then made again, for
// the result of `without_matrices`.
class MatricesRefused : public std::runtime_error {
 public:
  MatricesRefused() : std::runtime_error("Linux refuses the use of AMX") {}
};

// Gives the same CPU without AMX. It multiplies bf16 as f32, so that it needs no weights that were
// packed for matrices.
Cpu without_matrices(Cpu cpu);

}  // namespace tilefold::impl
