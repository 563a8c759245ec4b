#include "cli/console.hpp"

#include <ostream>
#include <string>

namespace tilefold::cli {

void Console::progress(size_t done, size_t total, std::string_view what) {
  if (!terminal_) return;
  std::string line = "[" + std::to_string(done + 1) + "/" + std::to_string(total) + "] ";
  line += what;
  note(line.substr(0, 79));  // A line that wrapped could not be erased.
  progress_shown_ = true;
}

void Console::write(std::ostream& stream, std::string_view text) {
  if (progress_shown_) notes_ << "\r\033[K" << std::flush;
  progress_shown_ = false;
  stream << text << std::flush;
}

}  // namespace tilefold::cli
