// Turns a recorded program into a kernel that can be called: native code, or the interpreter.
#pragma once

#include <memory>

#include "base/code_memory.hpp"
#include "base/memory.hpp"
#include "jit/builder.hpp"
#include "jit/interpreter.hpp"

namespace tilefold::impl::jit {

// A program in the form that its target runs. It neither allocates nor throws when run.
class Code {
 public:
  Code() = default;
  // In a profile, it is named after the place that made it.
  explicit Code(Builder& builder, const char* file = __builtin_FILE(),
                const char* function = __builtin_FUNCTION());

  void run(void* arguments) const {
    if (entry_ != nullptr) {
      entry_(arguments);
    } else {
      interpreter_->run(arguments);
    }
  }

 private:
  using Entry = void (*)(void*);

  Entry entry_ = nullptr;
  std::shared_ptr<const CodeMemory> memory_;
  std::shared_ptr<const Interpreter> interpreter_;
};

// Code with the type of the struct that it takes as its arguments.
template <class Arguments>
class Kernel {
 public:
  Kernel() = default;
  explicit Kernel(Builder& builder, const char* file = __builtin_FILE(),
                  const char* function = __builtin_FUNCTION())
      : code_(builder, file, function) {}

  void operator()(Arguments& arguments) const { code_.run(&arguments); }
  void operator()(Arguments&& arguments) const { code_.run(&arguments); }

 private:
  Code code_;
};

}  // namespace tilefold::impl::jit
