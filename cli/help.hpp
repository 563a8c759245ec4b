// The text of --help.
#pragma once

#include <string>
#include <string_view>

namespace tilefold::cli {

/// The help for a sub-command, or the overview for any other word.
std::string help(std::string_view command);

}  // namespace tilefold::cli
