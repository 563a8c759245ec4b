// A problem as the library runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "api/inspect.hpp"
#include "cli/conv_data.hpp"
#include "cli/problem.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {

class Layer {
 public:
  Layer(const Problem& problem, const Parameters& parameters);

  inspect::Explanation explain() const;
  size_t scratch_bytes() const { return conv_.scratch_bytes(input_, output_, call()); }
  void prepare() const { conv_.prepare(input_, output_, call()); }

  /// The tensors have the problem's layouts. Without scratch, the library uses its own.
  void run(const float* input, float* output, std::span<std::byte> scratch = {}) const;

 private:
  Call call(std::span<std::byte> scratch = {}) const { return {call_operands_, scratch}; }

  Conv conv_;
  ConstTensor input_;  // These two have no data.
  ConstTensor output_;
  int64_t input_offset_ = 0;
  std::vector<Array> operands_;  // Keeps the memory of the views below.
  std::vector<ConstTensor> call_operands_;
};

}  // namespace tilefold::cli
