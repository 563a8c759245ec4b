// What the command needs of the standard streams beyond standard C++.
#pragma once

#include <string_view>

namespace tilefold::cli {

/// Makes the console show UTF-8 while it lives.
class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();  // NOLINT(performance-trivially-destructible): it is not on Windows.

  static bool shows_errors();

  /// Writes to the standard error, in a way that a signal's handler may.
  static void write_error(std::string_view text);

 private:
  [[maybe_unused]] unsigned code_page_ = 0;
};

}  // namespace tilefold::cli
