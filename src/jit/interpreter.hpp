// The back end that runs anywhere, at any lane count: the definition of each operation, the oracle
// for the native back ends, and the slow path on a CPU that has none.
#pragma once

#include <vector>

#include "jit/program.hpp"

namespace tilefold::impl::jit {

class Interpreter {
 public:
  Interpreter(Program program, int lanes);
  void run(void* arguments) const;

 private:
  class Machine;

  void rename_to_registers();
  void match_brackets();

  Program program_;
  int lanes_;
};

}  // namespace tilefold::impl::jit
