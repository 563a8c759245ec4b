#include "jit/kernel.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/architecture.hpp"
#include "base/matrix_permission.hpp"
#include "jit/arm/assemble.hpp"
#include "jit/x86/assemble.hpp"

namespace tilefold::impl::jit {
namespace {

// NEON is encoded on any host, so that its tests need no emulator unless they run the code.
Assembly assemble(const Program& program, const Target& target) {
  if (is_neon(target.isa)) return arm::encode(arm::translate(program, target));
#if defined(TILEFOLD_X86)
  return x86::assemble(program, target);
#else
  throw std::logic_error("this build has no x86 back end");
#endif
}

}  // namespace

Code::Code(Builder& builder, const char* file, const char* function) {
  Program program = builder.finish();
  const auto is_on_matrices = [](const Instruction& each) { return is_matrix_op(each.op); };
  if (builder.target().has_matrices && std::ranges::any_of(program.instructions, is_on_matrices) &&
      !may_use_matrices(builder.target())) {
    throw MatricesRefused();
  }
  if (builder.target().isa != Isa::interpreter) {
    const Assembly assembly = assemble(program, builder.target());
    memory_ = CodeMemory::holding(assembly.bytes, file, function);
    entry_ = reinterpret_cast<Entry>(memory_->start() + assembly.entry);
    return;
  }
  plan_bytes_made() +=
      int64_t{sizeof(Interpreter)} + bytes_of(program.instructions) + bytes_of(program.constants);
  interpreter_ = std::make_shared<Interpreter>(std::move(program), builder.lanes());
}

}  // namespace tilefold::impl::jit
