// Last words for a run that hits a guard page.
#pragma once

#include <array>
#include <csignal>
#include <string>

namespace tilefold::cli {

/// While one lives, a crash first writes its text to the standard error. One at a time.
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
