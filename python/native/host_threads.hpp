// Runs work on the OpenMP threads that PyTorch has already, so that no second pool fights them.
#pragma once

#include "base/interruption.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::python {

class HostThreads final : public Executor {
 public:
  /// Finds the OpenMP runtime that a loaded library uses. Without one, Tilefold's pool serves.
  static void attach(const char* library);

  /// With 0 threads, calls run on Tilefold's own pool.
  explicit HostThreads(int threads) : threads_(threads) {}

  /// Gives the options of a call on these threads. The result refers to this object.
  Call call();

  int workers() const override { return threads_; }
  void run(int count, tilefold_job job, void* argument) noexcept override;

 private:
  int threads_;
  // All calls on this object count as one, so that Ctrl-C also stops a long run of short ones.
  impl::Interruptible calls_;
};

}  // namespace tilefold::python
