// States a call in oneDNN's log as the command's flags and a descriptor.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

/// The fields of a line, in lower case, by the names that the log's header gives them.
using Columns = std::map<std::string, std::string>;

/// Whether the command can run calls of that primitive.
bool is_replayed(const std::string& primitive);

/// The flags and the descriptor of a call, or a Skip if they could not say all that its line does.
/// Weights get Tilefold's layout, and the algorithm is Tilefold's choice. Throws UsageError.
std::variant<std::vector<std::string>, Skip> words_of_call(Columns columns);

}  // namespace tilefold::cli
