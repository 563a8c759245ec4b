#include "cli/console.hpp"

#include <fmt/format.h>

#include <ostream>
#include <string>

namespace tilefold::cli {

void Console::progress(size_t done, size_t total, std::string_view what) {
  if (!terminal_) return;
  const std::string line = fmt::format("[{}/{}] {}", done + 1, total, what);
  note(line.substr(0, 79));  // A line that wrapped could not be erased.
  progress_shown_ = true;
}

void Console::write(std::ostream& stream, std::string_view text) {
  if (progress_shown_) notes_ << "\r\033[K" << std::flush;
  progress_shown_ = false;
  stream << text << std::flush;
}

}  // namespace tilefold::cli
