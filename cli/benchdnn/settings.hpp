// What benchdnn's flags say about a problem.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/benchdnn/layout.hpp"
#include "reference/quantization.hpp"
#include "tilefold/cpp/post_op_table.hpp"
#include "tilefold/tilefold.h"

namespace tilefold::cli {

struct Driver;

/// One entry of --attr-post-ops.
struct PostOpSpec {
  int32_t kind = 0;
  float alpha = 0;
  float beta = 0;
  int64_t mask = 0;               // The operand varies along axis n if bit n is set.
  std::optional<Tag> tag{};       // The operand's layout, if not the output's.
  std::optional<int32_t> type{};  // The operand's type, or the one as which a sum reads the output.
  int32_t zero_point = 0;         // Only a sum has one.
  Shape strides{};                // The operand's strides. If given, they replace the tag.

  bool has_operand() const { return takes_operand(detail::PostOpKind{kind}); }
  /// Whether the operand is copied into the layer, as a network's scales would be, rather than
  /// passed with each call, as a residual would be.
  bool is_held() const { return has_operand() && (mask == 0 || mask == 2) && strides.empty(); }
};

/// The entry dw of --attr-post-ops, which is a depthwise convolution.
struct DepthwiseSpec {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int32_t type = TILEFOLD_F32;  // Of its output.
  int64_t post_ops_before = 0;
};

/// A value of --dir.
struct Direction {
  std::string_view name;
  int32_t pass = TILEFOLD_FORWARD;
  bool has_bias = false;
  bool inference = false;  // No gradient follows, so nothing need be kept for one.
};

/// Throws UsageError.
Direction parse_direction(std::string_view text);

/// A value of --range, which is Python's start:stop:step.
struct Range {
  int64_t start = 0;
  int64_t stop = INT64_MAX;
  int64_t step = 1;
};

/// The values of all the flags, for one combination of their alternatives.
struct Settings {
  std::optional<Direction> direction{};  // Each driver has its own default for these four.
  std::string algorithm{};               // The name is in lower case.
  std::optional<Tag> input_tag{};
  std::optional<Tag> output_tag{};
  Tag weights_tag{"abx"};
  Tag tag{"abx"};                            // The layout of all tensors, if a driver has only one.
  std::vector<int32_t> types{TILEFOLD_F32};  // One for all tensors, or one for each.
  std::optional<int32_t> bias_type{};
  std::optional<int32_t> input_type{};  // --sdt and --ddt, in place of `types`.
  std::optional<int32_t> output_type{};
  Policies scales{};
  Policies zero_points{};
  /// Strides for the input, the weights and the output. If given, they replace the tag.
  std::array<Shape, 3> strides{};
  int64_t batch = 0;  // 0 keeps the descriptor's.
  int64_t axis = 1;
  std::vector<PostOpSpec> post_ops{};
  std::optional<DepthwiseSpec> depthwise{};
  Policies depthwise_scales{};

  // The rest is for nodes of a network.
  std::vector<int32_t> more_types{};  // The entries of --sdt after the first.
  std::vector<Tag> more_tags{};       // Those of --stag or --tag.
  std::string norm_flags{};           // The letters of --flags, in lower case.
  std::optional<float> epsilon{};
  float alpha = 0;
  float beta = 0;
  int64_t bias_mask = 2;
  std::string coordinates{};
  Shape axes{};
  Range range{};
  std::array<Shape, 2> padding{};  // Before and after.
  int64_t factor = 2;

  /// Why the problem is skipped: the first thing that it asks for and the library lacks.
  std::string lacks{};

  void lack(const std::string& reason) {
    if (lacks.empty()) lacks = reason;
  }
};

/// These note what the library lacks in `settings`, and throw UsageError at what is malformed.
int32_t require_type(Settings& settings, const std::string& type);
Tag require_tag(Settings& settings, const std::string& text);

/// Reads strides such as 3200x1x160x16, or none from an empty text. Throws UsageError.
Shape parse_strides(const std::string& text);

/// A flag whose value holds for the descriptors after it.
struct ProblemFlag {
  enum class Reach : uint8_t {
    some_drivers,  // Only the drivers that list it take it.
    every_driver,
    global,  // It also outlasts --reset, as benchdnn's global flags do.
  };

  std::string_view name;
  /// Takes one alternative, which is in lower case and not empty. Throws UsageError.
  void (*apply)(Settings& settings, const std::string& value);
  Reach reach = Reach::some_drivers;

  /// Throws UsageError.
  void require_taken_by(const Driver& driver) const;
};

/// The flag of that name, or null. The pointers compare in the order in which flags are applied.
const ProblemFlag* find_problem_flag(std::string_view name);

}  // namespace tilefold::cli
