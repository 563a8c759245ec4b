// Makes a problem from a descriptor and its flags, in steps that the drivers share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "cli/benchdnn/descriptor.hpp"
#include "cli/benchdnn/settings.hpp"
#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

/// The problem that they state, without its words. Throws UsageError.
std::variant<Problem, Skip> make_problem(const Driver& driver, const Descriptor& descriptor,
                                         const Settings& settings);

/// The format that a tag gives, or that strides give in its place. It is empty if they are for
/// another rank. Throws UsageError if the tensor is too large to count.
std::optional<Format> format_of(const Shape& shape, int32_t type, const Tag& tag,
                                const Shape& strides = {});

/// What a driver's `read` works on. Each step throws UsageError at what is malformed. If the
/// library only lacks something, the step notes that and reading goes on, and the problem is then
/// skipped.
struct ProblemReader {
  const Descriptor& descriptor;
  Settings settings;
  Problem problem;

  void skip_if(bool condition, const std::string& reason) {
    if (condition) settings.lack(reason);
  }

  /// The format, if there is one and its elements do not overlap.
  Format fitted(const std::optional<Format>& format);

  /// The types of --dt, one for each of `count` tensors. An error names the tensors by `usage`.
  std::vector<int32_t> types(size_t count, std::string_view usage) const;

  void read_algorithm();
  /// Reads --dir for an operation that has a data gradient but no weights.
  void read_direction_without_weights();
  /// Takes the windows of a convolution or of pooling, with the batch size of --mb.
  void read_windows(const ConvShape& shape);
  /// The two types of --dt, or of --sdt and --ddt.
  std::pair<int32_t, int32_t> input_and_output_types() const;
  /// Reads an input and an output of one shape, which has at most TILEFOLD_MAX_RANK axes, from --dt
  /// or --sdt and --ddt, and from --stag, --dtag and --strides. The tags default to abx.
  void read_input_and_output(const Shape& shape);
  /// Reads the post-ops once the output is known. Operands have `output_tag` unless they name one.
  void read_post_ops(const Tag& output_tag);

  /// Skips the problem if it has post-ops, scales or zero points. `operation` is for the reason.
  void skip_attributes(const std::string& operation);
  void skip_zero_points_out_of_range();
};

}  // namespace tilefold::cli
