#include "cli/check/crash_note.hpp"

#include <atomic>
#include <tuple>
#include <utility>

#include "cli/terminal.hpp"

namespace tilefold::cli {
namespace {

std::atomic<const CrashNote*> current = nullptr;

#if defined(_WIN32)
SignalAction action_of(void (*handler)(int)) { return handler; }
SignalAction exchange_action(int number, SignalAction action) {
  return std::signal(number, action);
}
#else
SignalAction action_of(void (*handler)(int)) {
  SignalAction action{};
  action.sa_handler = handler;
  return action;
}

SignalAction exchange_action(int number, const SignalAction& action) {
  SignalAction before{};
  sigaction(number, &action, &before);
  return before;
}
#endif

}  // namespace

CrashNote::CrashNote(std::string text) : text_(std::move(text)) {
  current = this;
  for (size_t i = 0; i < kSignals.size(); ++i)
    previous_[i] = exchange_action(kSignals[i], action_of(on_signal));
}

CrashNote::~CrashNote() {
  restore();
  current = nullptr;
}

void CrashNote::restore() const {
  for (size_t i = 0; i < kSignals.size(); ++i) exchange_action(kSignals[i], previous_[i]);
}

// The signal is passed on, so that a core dump or a sanitizer's report still follows.
void CrashNote::on_signal(int number) {
  const CrashNote* const note = current;
  Terminal::write_error(note->text_);
  note->restore();
  std::ignore = std::raise(number);
}

}  // namespace tilefold::cli
