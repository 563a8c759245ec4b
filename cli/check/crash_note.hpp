// Prints a message if the process crashes, as it does when a run hits a guard page.
#pragma once

#include <array>
#include <csignal>
#include <string>

namespace tilefold::cli {

/// While a note lives, a crash first writes its text to the standard error. Only one may live at a
/// time.
class CrashNote {
 public:
  explicit CrashNote(std::string text);
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote();

 private:
  static constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

  static void on_signal(int number);
  void restore() const;

  std::string text_;
  std::array<struct sigaction, kSignals.size()> previous_{};
};

}  // namespace tilefold::cli
