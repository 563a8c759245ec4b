#include "cli/terminal.hpp"

#if defined(_WIN32)
#include <io.h>
#include <windows.h>
#else
#include <unistd.h>
#endif

#include <tuple>

namespace tilefold::cli {

#if defined(_WIN32)
Terminal::Terminal() : code_page_(GetConsoleOutputCP()) { SetConsoleOutputCP(CP_UTF8); }
Terminal::~Terminal() { SetConsoleOutputCP(code_page_); }

bool Terminal::shows_errors() {
  DWORD mode = 0;
  HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  return GetConsoleMode(errors, &mode) &&
         SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

void Terminal::write_error(std::string_view text) {
  std::ignore = _write(2, text.data(), static_cast<unsigned>(text.size()));
}
#else
Terminal::Terminal() = default;
Terminal::~Terminal() = default;

bool Terminal::shows_errors() { return isatty(STDERR_FILENO) != 0; }

void Terminal::write_error(std::string_view text) {
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}
#endif

}  // namespace tilefold::cli
