// A problem: one call to the library, as a descriptor and the flags that hold for it state it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/benchdnn/settings.hpp"
#include "reference/conv_shape.hpp"
#include "reference/lrn.hpp"
#include "reference/norm.hpp"

namespace tilefold::cli {

struct Driver;
struct Node;

/// In a backward pass, each format stands for its tensor or for that tensor's gradient.
struct Problem {
  const Driver* driver = nullptr;
  std::vector<std::string> words{};  // The flags and the descriptor that state it.
  std::string name{};
  int64_t repeats = 1;                // How many times it counts in a total.
  std::optional<double> logged_ms{};  // The time of one call, if the problem comes from a log.

  Direction direction{};
  int32_t algorithm = 0;  // The value of one of the driver's algorithms.
  Format input{};
  Format output{};
  bool saves_input = false;  // The pass is a data gradient that reads the forward pass's input.
  size_t axis = 1;           // The axis that the operation, or its scales and zero points, follow.
  Policies scales{};
  Policies zero_points{};
  std::vector<PostOpSpec> post_ops{};
  std::vector<Format> operands{};  // One for each post-op, at the output's rank.
  double zeros = 0;  // The share of the input, or in a data gradient of the output's, that is 0.

  int64_t terms = 1;      // The most values or products that go into one element of the result.
  double operations = 0;  // The arithmetic that GFLOP/s counts. It is 0 if only memory matters.

  // Only some operations have the rest.
  ConvShape shape{};      // The windows of a convolution or of pooling.
  bool training = false;  // The weights come with each call.
  bool has_bias = false;
  Format weights{};
  Format bias{};
  LrnReference lrn{};
  NormReference norm{};
  std::vector<std::string_view> more_results{};  // Each has an f32 for each channel.
  std::shared_ptr<const Node> node{};            // The operation, if it runs in a network.
  std::vector<Format> more_inputs{};             // Those of a node, after the first.
  std::vector<Problem> layers{};  // The two convolutions of a problem with the post-op dw.

  /// The words, separated by spaces.
  std::string text() const;

  bool is_forward() const { return direction.pass == TILEFOLD_FORWARD; }
  bool has_weights() const { return !weights.shape.empty(); }
  /// Whether its speed is told in GFLOP/s, rather than beside that of a copy.
  bool multiplies() const { return has_weights() || operations > 0; }
  /// Whether the layer takes its weights once, as in inference.
  bool holds_weights() const { return has_weights() && !training; }
  size_t weight_bytes() const { return has_weights() ? weights.bytes() : 0; }
  bool runs_as_network() const { return node != nullptr || !layers.empty(); }
  bool is_int8() const { return weights.type == TILEFOLD_S8; }
  bool is_quantized() const { return scales != Policies{} || zero_points != Policies{}; }

  /// The same problem with every tensor in f32, and without scales and zero points.
  Problem in_f32() const;

  /// Makes a forward convolution take its weights with each call, if TrainingConv can run it.
  void use_training_conv();
};

/// Stands in place of a problem that needs something that the library lacks.
struct Skip {
  std::string reason;
};

}  // namespace tilefold::cli
