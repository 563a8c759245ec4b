#include "cli/console.hpp"

#include <fmt/format.h>

#include <ostream>
#include <string>

#include "cli/text.hpp"

namespace tilefold::cli {

void Console::progress(size_t done, size_t total, std::string_view what) {
  if (!terminal_) return;
  const std::string line = fmt::format("[{}/{}] {}", done + 1, total, printable(what));
  note(fmt::format("{:.79}", line));  // A line that wrapped could not be erased.
  progress_shown_ = true;
}

void Console::write(std::ostream& stream, std::string_view text) {
  if (progress_shown_) notes_ << "\r\033[K" << std::flush;
  progress_shown_ = false;
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) line = printable(line);
  stream << join(lines, "\n") << std::flush;
}

}  // namespace tilefold::cli
