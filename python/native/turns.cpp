#include "turns.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>
#include <utility>

#include "base/os.hpp"
#include "signals.hpp"

namespace tilefold::python {

// One queue serves all layers. A forked child empties it, since it has none of those threads. The
// library makes sure that a child never sees weights that are half set.
std::vector<Turns::Turn*>& Turns::Turn::queue() {
  static std::vector<Turn*> turns;
  static bool is_registered = false;
  if (!std::exchange(is_registered, true)) {
    impl::os::on_fork({.in_child = [] { new (&turns) std::vector<Turn*>; }});
  }
  return turns;
}

// A signal handler's call goes ahead of the one that it interrupts, which cannot end before it.
Turns::Turn::Turn(const Turns& lock, Access access) : lock_(&lock), access_(access) {
  const auto interrupted = std::ranges::find_if(
      queue(), [&](const Turn* turn) { return turn->lock_ == lock_ && turn->thread_ == thread_; });
  if (interrupted != queue().end() && access == Access::write) {
    throw std::runtime_error(
        "conv: a signal handler cannot set the weights of the layer whose call it interrupts; "
        "set them after that call, or make a new layer");
  }
  queue().insert(interrupted, this);
}

Turns::Turn::~Turn() {
  std::erase(queue(), this);
  for (Turn* const turn : queue()) {
    if (!turn->wake_ || turn->is_blocked()) continue;
    turn->wake_->set_value();
    turn->wake_.reset();
  }
}

bool Turns::Turn::is_blocked() const {
  return std::any_of(queue().begin(), std::ranges::find(queue(), this), [&](const Turn* earlier) {
    return earlier->lock_ == lock_ &&
           (access_ == Access::write || earlier->access_ == Access::write);
  });
}

void Turns::Turn::wait() {
  while (is_blocked()) {
    {
      const std::future<void> woken = wake_.emplace().get_future();
      const nanobind::gil_scoped_release unlocked;
      woken.wait_for(kSignalInterval);
    }
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  }
}

}  // namespace tilefold::python
