#include "cli/check/crash_note.hpp"

#include <unistd.h>

#include <atomic>
#include <utility>

namespace tilefold::cli {
namespace {
std::atomic<const CrashNote*> current = nullptr;
}  // namespace

CrashNote::CrashNote(std::string text) : text_(std::move(text)) {
  current = this;
  struct sigaction action {};
  action.sa_handler = on_signal;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &previous_[i]);
}

CrashNote::~CrashNote() {
  restore();
  current = nullptr;
}

void CrashNote::restore() const {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
}

// The signal is passed on, so that a core dump or a sanitizer's report still follows.
void CrashNote::on_signal(int number) {
  const CrashNote* const note = current;
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, note->text_.data(), note->text_.size());
  note->restore();
  [[maybe_unused]] const int raised = raise(number);
}

}  // namespace tilefold::cli
