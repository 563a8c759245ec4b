#include "jit/kernel.hpp"

#if defined(__x86_64__)
#include "jit/x86/assemble.hpp"
#endif

namespace tilefold::impl::jit {

Code::Code(Builder& builder) {
#if defined(__x86_64__)
  if (builder.target().isa != Isa::interpreter) {
    const x86::Assembly assembly = x86::assemble(builder.finish(), builder.target());
    memory_ = std::make_shared<CodeMemory>(assembly.bytes);
    entry_ = reinterpret_cast<Entry>(memory_->start() + assembly.entry);
    return;
  }
#endif
  interpreter_ = std::make_shared<Interpreter>(builder.finish(), builder.lanes());
}

}  // namespace tilefold::impl::jit
