#pragma once

#include <memory>

#include "base/memory.hpp"
#include "jit/builder.hpp"
#include "jit/interpreter.hpp"

namespace tilefold::impl::jit {

// A program in the form that its target runs. It neither allocates nor throws when run.
class Code {
 public:
  Code() = default;
  explicit Code(Builder& builder);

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

template <class Arguments>
class Kernel {
 public:
  Kernel() = default;
  explicit Kernel(Builder& builder) : code_(builder) {}

  void operator()(Arguments& arguments) const { code_.run(&arguments); }
  void operator()(Arguments&& arguments) const { code_.run(&arguments); }

 private:
  Code code_;
};

}  // namespace tilefold::impl::jit
