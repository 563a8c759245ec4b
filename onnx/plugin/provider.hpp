// One session's execution provider: it claims islands, and then hands over a kernel for each.
#pragma once

#include "onnx/islands/programs.hpp"
#include "onnx/plugin/threads.hpp"

namespace tilefold::onnx {

class Provider : public OrtEp {
 public:
  Provider(Ort::ConstSessionOptions options, std::string_view runtime_version);

 private:
  void claim(const OrtGraph* source, OrtEpGraphSupportInfo* support);
  void compile(std::span<const OrtNode*> nodes, OrtNodeComputeInfo** kernels);
  void write_report(const Graph& graph, const Partition& partition) const;

  // Release 1.23 numbers the islands of each offer from 0, and then fails on the equal names.
  bool takes_one_offer_;
  bool has_compiled_ = false;

  bool claims_all_;
  std::string report_;
  ThreadCount threads_;
  std::map<std::string, std::shared_ptr<Program>> claimed_;  // By the name of each output.
};

}  // namespace tilefold::onnx
