#include "jit/kernel.hpp"

#include <algorithm>

#include "base/matrix_permission.hpp"

#if defined(__x86_64__)
#include "jit/x86/assemble.hpp"
#endif

namespace tilefold::impl::jit {

Code::Code(Builder& builder, [[maybe_unused]] const char* file,
           [[maybe_unused]] const char* function) {
  Program program = builder.finish();
  const auto is_on_matrices = [](const Instruction& each) { return is_matrix_op(each.op); };
  if (builder.target().has_matrices && std::ranges::any_of(program.instructions, is_on_matrices) &&
      !may_use_matrices(builder.target())) {
    throw MatricesRefused();
  }
#if defined(__x86_64__)
  if (builder.target().isa != Isa::interpreter) {
    const x86::Assembly assembly = x86::assemble(program, builder.target());
    memory_ = CodeMemory::holding(assembly.bytes, file, function);
    entry_ = reinterpret_cast<Entry>(memory_->start() + assembly.entry);
    return;
  }
#endif
  plan_bytes_made() +=
      int64_t{sizeof(Interpreter)} + bytes_of(program.instructions) + bytes_of(program.constants);
  interpreter_ = std::make_shared<Interpreter>(std::move(program), builder.lanes());
}

}  // namespace tilefold::impl::jit
