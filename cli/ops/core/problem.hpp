// A descriptor with the flags that hold for it: all that is needed to run it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/benchdnn/descriptor.hpp"
#include "cli/benchdnn/settings.hpp"
#include "reference/conv_shape.hpp"

namespace tilefold::cli {

enum class Operation : uint8_t { conv, lrn, pool, reorder };

/// The most that an output channel's s8 weights of one sign may add up to, for sums to fit 32 bits.
inline constexpr int64_t kMaxWeightSum = INT32_MAX / 255;

/// In a backward pass, each format stands for its tensor or for that tensor's gradient.
struct Problem {
  std::vector<std::string> words{};  // The flags and the descriptor that state it.
  std::string name{};
  int64_t repeats = 1;
  std::optional<double> logged_ms{};  // Of one call, if it comes from a log.

  Operation operation = Operation::conv;
  Direction direction{};
  Format input{};
  Format output{};
  Policies scales{};
  Policies zero_points{};
  size_t quantized_axis = 1;  // Along which those of the input and the output may vary.

  // Of a convolution, or of pooling, which has a group for each channel.
  ConvShape shape{};
  std::vector<PostOpSpec> post_ops{};
  std::vector<Format> operands{};  // One for each post-op, at the output's rank.

  int32_t algorithm = TILEFOLD_ALGORITHM_AUTO;
  bool training = false;  // The weights come with each call.
  bool has_bias = false;
  Format weights{};
  Format bias{};

  int32_t pool_kind = TILEFOLD_POOL_MAX;
  LrnReference lrn{};

  /// The words, separated by spaces.
  std::string text() const;

  /// What a convolution's definition takes, padding included: two for each product. Else 0.
  double operations() const;

  /// The most products that are summed for one element of the result.
  int64_t terms() const;

  /// Whether the data gradient reads the forward pass's input.
  bool saves_input() const;

  bool is_int8() const { return weights.type == TILEFOLD_S8; }
  bool is_quantized() const { return scales != Policies{} || zero_points != Policies{}; }
  bool copies_bits() const {
    return operation == Operation::reorder && input.type == output.type && !is_quantized();
  }

  /// The same with every tensor in f32, and without scales and zero points.
  Problem in_f32() const;

  /// Makes a forward convolution take its weights with each call, if TrainingConv can run it.
  void use_training_conv();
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
