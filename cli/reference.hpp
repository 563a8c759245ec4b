// A convolution with its bias and post-ops, in float64. Shares no code with the library.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/conv_shape.hpp"
#include "cli/conv_sums.hpp"
#include "cli/expected.hpp"
#include "cli/view.hpp"

namespace tilefold::cli {

/// A post-op as tilefold.h defines it.
struct ReferencePostOp {
  int32_t kind = 0;
  float alpha = 0;
  float beta = 0;
  /// Broadcast by the library's rule. For TILEFOLD_POST_SUM, a copy of the output before the call.
  View operand{};
};

struct ConvReference {
  ConvShape shape{};
  View input{};
  View weights{};
  View bias{};  // No data: no bias.
  std::vector<ReferencePostOp> post_ops{};

  /// An output before the post-ops.
  double sum(const Index& output) const;

  /// Takes a sum through the post-ops.
  Expected finish(const Index& output, Expected x) const;

  /// What is right for an output whose sum may be off by `slack`.
  Expected at(const Index& output, double slack = 0) const {
    return finish(output, Expected::around(sum(output), slack));
  }
};

}  // namespace tilefold::cli
