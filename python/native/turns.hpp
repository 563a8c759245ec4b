// A layer's lock, which keeps `set_weights` from running at the same time as its other calls.
#pragma once

#include <nanobind/nanobind.h>

#include <future>
#include <optional>
#include <thread>
#include <vector>

namespace tilefold::python {

/// A readers-writer lock that serves in the order of arrival, so that neither side starves. A
/// signal can end the wait, and a forked child finds it free.
///
/// The caller holds the GIL, which guards the queue. `work` runs without it.
class Turns {
 public:
  template <class Work>
  void read(const Work& work) {
    take(Access::read, work);
  }

  template <class Work>
  void write(const Work& work) {
    take(Access::write, work);
  }

 private:
  enum class Access { read, write };

  // A place in the queue.
  class Turn {
   public:
    Turn(const Turns& lock, Access access);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    void wait();

   private:
    static std::vector<Turn*>& queue();
    bool is_blocked() const;

    const Turns* lock_;
    Access access_;
    std::thread::id thread_ = std::this_thread::get_id();
    std::optional<std::promise<void>> wake_;
  };

  template <class Work>
  void take(Access access, const Work& work) {
    Turn turn(*this, access);
    turn.wait();
    const nanobind::gil_scoped_release unlocked;
    work();
  }
};

}  // namespace tilefold::python
