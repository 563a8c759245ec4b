// The interpreter is the back end that runs anywhere, at any lane count. It defines each operation,
// the native back ends are tested against it, and it is the slow path on a CPU that has none.
#pragma once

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
