// Lets a host's runtime stop a long call, as Python does at Ctrl-C. Until the host sets a check,
// nothing here has any effect.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace tilefold::impl {

// The host's function that says whether to stop.
// It runs on the calling thread, under no lock, and may use the library.
using InterruptionCheck = bool (*)() noexcept;

// Makes each later call ask `check` whenever it has run for another `interval`. No call may be
// running meanwhile.
void set_interruption_check(InterruptionCheck check, std::chrono::milliseconds interval);

// Whether the call that this thread works for is to stop. A task that may be long asks now and
// then, and returns early.
bool is_interrupted();

// Ends an interrupted call. Only the calling thread may use this, and not inside a task.
void throw_if_interrupted();

// Marks a call that can be stopped, which lasts as long as this object. If the thread is in such a
// call already, the new one counts as part of it.
class Interruptible {
 public:
  Interruptible();
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  // Gives the call that this thread works for, or null.
  static Interruptible* current();

  // While it lives, this thread runs tasks of `call`, which may be null.
  class Work {
   public:
    explicit Work(Interruptible* call);
    ~Work();
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;

   private:
    Interruptible* call_;
    Interruptible* earlier_ = nullptr;
    std::chrono::nanoseconds next_check_{};
  };

 private:
  friend bool is_interrupted();

  bool is_callers_thread() const { return std::this_thread::get_id() == caller_; }

  std::thread::id caller_;
  std::chrono::nanoseconds next_check_{};
  std::atomic<int> helpers_ = 0;  // The other threads that are at work.
  std::atomic<bool> stopped_ = false;
};

// While it lives, this thread's call is set aside, and cannot be stopped.
class Uninterrupted {
 public:
  Uninterrupted();
  ~Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;

 private:
  Interruptible* call_ = Interruptible::current();
};

}  // namespace tilefold::impl
