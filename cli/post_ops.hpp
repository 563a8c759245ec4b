// The entries of --attr-post-ops.
#pragma once

#include <string>

#include "cli/settings.hpp"

namespace tilefold::cli {

/// Appends an entry such as "relu:0.5" or "add:f32:per_oc". Throws UsageError.
void add_post_op(Settings& settings, const std::string& entry);

}  // namespace tilefold::cli
