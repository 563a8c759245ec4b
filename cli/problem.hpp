// A descriptor with the flags that hold for it: all that is needed to run it.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "cli/conv_shape.hpp"
#include "cli/descriptor.hpp"
#include "cli/settings.hpp"

namespace tilefold::cli {

/// The views have shapes and strides, but no data.
struct Problem {
  std::vector<std::string> words;  // The flags and the descriptor that state it.
  std::string name;
  int64_t repeats = 1;

  ConvShape shape;
  int32_t algorithm = TILEFOLD_ALGORITHM_AUTO;
  bool has_bias = false;
  std::vector<PostOpSpec> post_ops;
  View input;
  View weights;
  View output;
  std::vector<View> operands;  // One for each post-op, at the output's rank.

  /// The words, separated by spaces.
  std::string text() const;

  /// What the definition takes, padding included: two for each product.
  double operations() const;
};

struct Skip {
  std::string reason;
};

/// Throws UsageError.
std::variant<Problem, Skip> make_problem(std::vector<std::string> words,
                                         const Descriptor& descriptor, const Settings& settings);

}  // namespace tilefold::cli
