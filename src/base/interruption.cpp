#include "base/interruption.hpp"

#include <ctime>
#include <stdexcept>
#include <utility>

namespace tilefold::impl {
namespace {

InterruptionCheck hosts_check = nullptr;
std::chrono::milliseconds check_interval{};
thread_local Interruptible* current_call = nullptr;

// It takes a few nanoseconds, and is right to a few milliseconds.
std::chrono::nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

void set_interruption_check(InterruptionCheck check, std::chrono::milliseconds interval) {
  hosts_check = check;
  check_interval = interval;
}

bool is_interrupted() {
  Interruptible* const call = Interruptible::current();
  if (call == nullptr) return false;
  if (!call->stopped_ && call->is_callers_thread() && coarse_time() >= call->next_check_) {
    const Uninterrupted set_aside;  // A call that the check makes is one of its own.
    call->stopped_ = hosts_check();
    call->next_check_ = coarse_time() + check_interval;
  }
  return call->stopped_;
}

void throw_if_interrupted() {
  if (is_interrupted()) throw std::runtime_error("the call was interrupted");
}

Interruptible::Interruptible() {
  if (hosts_check == nullptr || current_call != nullptr) return;
  caller_ = std::this_thread::get_id();
  next_check_ = coarse_time() + check_interval;
  current_call = this;
}

Interruptible::~Interruptible() {
  if (current() == this) current_call = nullptr;
}

// A thread's first use of a thread-local variable may allocate, which a prepared call must not.
Interruptible* Interruptible::current() { return hosts_check != nullptr ? current_call : nullptr; }

Interruptible::Work::Work(Interruptible* call) : call_(call) {
  if (call_ == nullptr) return;
  if (call_->is_callers_thread()) {
    next_check_ = call_->next_check_;
  } else {
    earlier_ = std::exchange(current_call, call_);
    ++call_->helpers_;
  }
}

Interruptible::Work::~Work() {
  if (call_ == nullptr) return;
  if (!call_->is_callers_thread()) {
    current_call = earlier_;
    --call_->helpers_;
  } else if (next_check_ != call_->next_check_) {
    // Its work was long, so the others' last tasks may be too, and an executor's wait never checks.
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
