// Keeps the calls that change a layer apart from all of its other calls.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <cstdint>

namespace tilefold::python {

/// A readers-writer lock that serves in the order of arrival, so that neither side starves. A fork
/// waits for all turns, so a child finds no layer locked or half written.
///
/// The caller holds the GIL. `work` must not need it, since its holder may be waiting for `work`.
class Turns {
 public:
  /// Must be made after the layer that it guards.
  Turns();

  template <class Work>
  void read(const Work& work) {
    without_gil(arrive(Access::read), work);
  }

  template <class Work>
  void write(const Work& work) {
    without_gil(arrive(Access::write), work);
  }

 private:
  enum class Access { read, write };

  struct Ticket {
    Access access;
    uint32_t earlier;  // How many turns must end first: all for a write, the writes for a read.
  };

  class Turn {
   public:
    Turn(Turns& turns, Ticket ticket);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Turns& turns_;
    Access access_;
  };

  Ticket arrive(Access access);

  template <class Work>
  void without_gil(Ticket ticket, const Work& work) {
    const nanobind::gil_scoped_release unlocked;
    const Turn turn(*this, ticket);
    work();
  }

  uint32_t arrived_ = 0;  // The GIL guards these two.
  uint32_t writes_arrived_ = 0;
  std::atomic<uint32_t> ended_ = 0;
  std::atomic<uint32_t> writes_ended_ = 0;
};

}  // namespace tilefold::python
