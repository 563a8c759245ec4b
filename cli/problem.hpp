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

enum class Operation : uint8_t { conv, lrn };

/// The views have shapes and strides, but no data. In a backward pass, each stands for its tensor
/// or for that tensor's gradient.
struct Problem {
  std::vector<std::string> words{};  // The flags and the descriptor that state it.
  std::string name{};
  int64_t repeats = 1;

  Operation operation = Operation::conv;
  Direction direction{};
  View input{};
  View output{};

  // Of a convolution.
  ConvShape shape{};
  int32_t algorithm = TILEFOLD_ALGORITHM_AUTO;
  bool training = false;  // The weights come with each call.
  bool has_bias = false;
  std::vector<PostOpSpec> post_ops{};
  View weights{};
  std::vector<View> operands{};  // One for each post-op, at the output's rank.

  LrnReference lrn{};

  /// The words, separated by spaces.
  std::string text() const;

  /// What a convolution's definition takes, padding included: two for each product. Else 0.
  double operations() const;

  /// The most products that are summed for one element of the result.
  int64_t terms() const;

  /// Whether the data gradient reads the forward pass's input.
  bool saves_input() const {
    return operation == Operation::lrn && direction.pass == TILEFOLD_BACKWARD_DATA;
  }
};

struct Skip {
  std::string reason;
};

/// Whether the command has that driver, rather than only knowing its descriptors.
bool can_run(const Driver& driver);

/// Leaves the words empty. Throws UsageError.
std::variant<Problem, Skip> make_problem(const Driver& driver, const Descriptor& descriptor,
                                         const Settings& settings);

}  // namespace tilefold::cli
