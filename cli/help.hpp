// The text of --help.
#pragma once

#include <string>
#include <string_view>

namespace tilefold::cli {

/// For a sub-command; for any other word, the overview.
std::string help(std::string_view command);

}  // namespace tilefold::cli
