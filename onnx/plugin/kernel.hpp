// Runs one island's network when ONNX Runtime comes to its node.
#pragma once

#include "onnx/graph/builder.hpp"
#include "onnx/plugin/threads.hpp"

namespace tilefold::onnx {

// Many runs of a session may use one at once.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(Program program, Ort::ConstNode node, ThreadCount& threads);

 private:
  void run(const Ort::KernelContext& context) const;

  Program program_;
  ThreadCount& threads_;
};

}  // namespace tilefold::onnx
