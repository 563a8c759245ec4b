// The entries of --attr-post-ops, --attr-scales and --attr-zero-points.
#pragma once

#include <string>
#include <vector>

#include "cli/benchdnn/settings.hpp"

namespace tilefold::cli {

inline constexpr const char* kOffTheChannels =
    "scales or zero points along another axis than the channels";

/// Splits at each + but that of an exponent, as in 3e+38.
std::vector<std::string> split_entries(const std::string& text);

/// Appends an entry such as "relu:0.5" or "add:f32:per_oc". Throws UsageError.
void add_post_op(Settings& settings, const std::string& entry);

/// Each takes an entry such as "src:common:2" or "dst:per_oc". Throws UsageError.
void add_scale(Settings& settings, const std::string& entry);
void add_zero_point(Settings& settings, const std::string& entry);

}  // namespace tilefold::cli
