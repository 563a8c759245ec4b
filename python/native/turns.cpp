#include "turns.hpp"

#include <pthread.h>

namespace tilefold::python {
namespace {

std::atomic<uint32_t> unfinished_turns = 0;  // Of all layers.

void wait_for(const std::atomic<uint32_t>& counter, uint32_t value) {
  for (uint32_t seen = counter; seen != value; seen = counter) counter.wait(seen);
}

void count_up(std::atomic<uint32_t>& counter) {
  ++counter;
  counter.notify_all();
}

// While this thread holds the GIL no turn can arrive. A child forked without it cannot run Python.
void finish_turns_before_fork() {
  if (PyGILState_Check() != 0) wait_for(unfinished_turns, 0);
}

}  // namespace

Turns::Turns() {
  // Handlers run in reverse order. The library's, which its first layer registers, takes locks that
  // a turn may still need, so this one must be registered later.
  [[maybe_unused]] static const int registered =
      pthread_atfork(finish_turns_before_fork, nullptr, nullptr);
}

Turns::Ticket Turns::arrive(Access access) {
  const Ticket ticket{access, access == Access::write ? arrived_ : writes_arrived_};
  ++arrived_;
  if (access == Access::write) ++writes_arrived_;
  ++unfinished_turns;
  return ticket;
}

Turns::Turn::Turn(Turns& turns, Ticket ticket) : turns_(turns), access_(ticket.access) {
  wait_for(access_ == Access::write ? turns_.ended_ : turns_.writes_ended_, ticket.earlier);
}

Turns::Turn::~Turn() {
  count_up(turns_.ended_);
  if (access_ == Access::write) count_up(turns_.writes_ended_);
  if (--unfinished_turns == 0) unfinished_turns.notify_all();
}

}  // namespace tilefold::python
