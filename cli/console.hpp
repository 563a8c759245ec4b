// The command's two output streams. They let through no control character but the line feed.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string_view>

namespace tilefold::cli {

class Console {
 public:
  /// `terminal` tells whether `notes` is a terminal. Progress is shown only then.
  Console(std::ostream& results, std::ostream& notes, bool terminal)
      : results_(results), notes_(notes), terminal_(terminal) {}

  void print(std::string_view text) { write(results_, text); }
  void note(std::string_view text) { write(notes_, text); }

  /// Shows one line, until the next is shown or anything is written.
  void progress(size_t done, size_t total, std::string_view what);

 private:
  void write(std::ostream& stream, std::string_view text);

  std::ostream& results_;
  std::ostream& notes_;
  bool terminal_;
  bool progress_shown_ = false;
};

}  // namespace tilefold::cli
