#include "jit/kernel.hpp"

#if defined(__x86_64__)
#include "jit/x86/assemble.hpp"
#endif

namespace tilefold::impl::jit {

Code::Code(Builder& builder, [[maybe_unused]] const char* file,
           [[maybe_unused]] const char* function) {
#if defined(__x86_64__)
  if (builder.target().isa != Isa::interpreter) {
    const x86::Assembly assembly = x86::assemble(builder.finish(), builder.target());
    memory_ = std::make_shared<CodeMemory>(assembly.bytes, file, function);
    entry_ = reinterpret_cast<Entry>(memory_->start() + assembly.entry);
    return;
  }
#endif
  Program program = builder.finish();
  plan_bytes_made() +=
      int64_t{sizeof(Interpreter)} + bytes_of(program.instructions) + bytes_of(program.constants);
  interpreter_ = std::make_shared<Interpreter>(std::move(program), builder.lanes());
}

}  // namespace tilefold::impl::jit
