// Prints a message if the process crashes, as it does when a run hits a guard page.
#pragma once

#include <array>
#include <csignal>
#include <string>

namespace tilefold::cli {

#if defined(_WIN32)
using SignalAction = void (*)(int);
constexpr std::array kSignals = {SIGSEGV, SIGILL, SIGFPE, SIGABRT};
#else
using SignalAction = struct sigaction;
constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
#endif

/// While a note lives, a crash first writes its text to the standard error. Only one may live at a
/// time.
class CrashNote {
 public:
  explicit CrashNote(std::string text);
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote();

 private:
  static void on_signal(int number);
  void restore() const;

  std::string text_;
  std::array<SignalAction, kSignals.size()> previous_{};
};

}  // namespace tilefold::cli
