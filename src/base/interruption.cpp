#include "base/interruption.hpp"

#include <stdexcept>

#include "base/os.hpp"

namespace tilefold::impl {
namespace {

InterruptionCheck hosts_check = nullptr;
std::chrono::milliseconds check_interval{};

// A thread's first use of such a variable may allocate, which a prepared call must not. So it is
// used only if the host has a check, and is volatile, or Clang would read it before that test.
thread_local Interruptible* volatile current_call = nullptr;

}  // namespace

void set_interruption_check(InterruptionCheck check, std::chrono::milliseconds interval) {
  hosts_check = check;
  check_interval = interval;
}

bool is_interrupted() {
  Interruptible* const call = Interruptible::current();
  if (call == nullptr) return false;
  if (!call->stopped_ && call->is_callers_thread() && os::coarse_time() >= call->next_check_) {
    const Uninterrupted set_aside;  // A call that the check makes is one of its own.
    call->stopped_ = hosts_check();
    call->next_check_ = os::coarse_time() + check_interval;
  }
  return call->stopped_;
}

void throw_if_interrupted() {
  if (is_interrupted()) throw std::runtime_error("the call was interrupted");
}

Interruptible::Interruptible() {
  if (hosts_check == nullptr || current_call != nullptr) return;
  caller_ = std::this_thread::get_id();
  next_check_ = os::coarse_time() + check_interval;
  current_call = this;
}

Interruptible::~Interruptible() {
  if (current() == this) current_call = nullptr;
}

Interruptible* Interruptible::current() { return hosts_check != nullptr ? current_call : nullptr; }

Interruptible::Work::Work(Interruptible* call) : call_(call) {
  if (call_ == nullptr) return;
  if (call_->is_callers_thread()) {
    next_check_ = call_->next_check_;
  } else {
    earlier_ = current_call;
    current_call = call_;
    ++call_->helpers_;
  }
}

Interruptible::Work::~Work() {
  if (call_ == nullptr) return;
  if (!call_->is_callers_thread()) {
    current_call = earlier_;
    --call_->helpers_;
  } else if (next_check_ != call_->next_check_) {
    // A check fell due during this work, so the other threads' last tasks may be long too. The
    // caller waits for them here, because the executor's own wait never checks.
    while (call_->helpers_ > 0 && !is_interrupted()) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
}

Uninterrupted::Uninterrupted() {
  if (call_ != nullptr) current_call = nullptr;
}

Uninterrupted::~Uninterrupted() {
  if (call_ != nullptr) current_call = call_;
}

}  // namespace tilefold::impl
