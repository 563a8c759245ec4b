// What benchdnn's flags say about a problem.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/layout.hpp"
#include "tilefold/tilefold.h"

namespace tilefold::cli {

struct PostOpSpec {
  int32_t kind = 0;
  float alpha = 0;
  float beta = 0;
  int64_t mask = 0;  // The operand varies along axis n if bit n is set.
  Tag tag{};         // The operand's layout. Empty: the output's.

  bool has_operand() const { return kind >= TILEFOLD_POST_ADD; }
};

struct Direction {
  std::string_view name;
  int32_t pass = TILEFOLD_FORWARD;
  bool has_bias = false;
  bool inference = false;  // No gradient follows, so nothing need be kept for one.
};

/// Throws UsageError.
Direction parse_direction(std::string_view text);

struct Settings {
  std::optional<Direction> direction{};  // Each driver has its own default for these two.
  std::string algorithm{};               // In lower case.
  bool bias_by_type = false;
  Tag input_tag = "axb";
  Tag weights_tag = "abx";
  Tag output_tag = "axb";
  Tag tag = "abx";                 // Of all tensors, where a driver has one layout.
  std::array<Shape, 3> strides{};  // Input, weights, output. Where given, they replace the tag.
  int64_t batch = 0;               // 0 keeps the descriptor's.
  std::vector<PostOpSpec> post_ops{};
  std::string lacks{};  // The first thing asked for that cannot be run: why the problem is skipped.

  void lack(const std::string& reason) {
    if (lacks.empty()) lacks = reason;
  }
};

/// These note what the library lacks in `settings`, and throw UsageError at what is malformed.
void require_type(Settings& settings, const std::string& type);
Tag require_tag(Settings& settings, const std::string& text);

/// A flag whose value holds for the descriptors after it, until --reset.
struct ProblemFlag {
  std::string_view name;
  /// Takes one alternative, which is not empty. Throws UsageError.
  void (*apply)(Settings& settings, const std::string& value);
  std::string_view drivers{};  // Those that take it, separated by spaces. Empty: all.
};

/// Null if there is none of that name. Pointers compare in the order in which flags are applied.
const ProblemFlag* find_problem_flag(std::string_view name);

}  // namespace tilefold::cli
