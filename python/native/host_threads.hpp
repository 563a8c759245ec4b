// Runs work on the OpenMP threads that PyTorch has already, so that no second pool fights them.
#pragma once

#include "base/interruption.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::python {

class HostThreads final : public Executor {
 public:
  /// Finds the OpenMP runtime that a loaded library uses. Without one, Tilefold's pool serves.
  static void attach(const char* library);

  /// 0 threads stands for Tilefold's own pool.
  explicit HostThreads(int threads) : threads_(threads) {}

  /// It refers to this object.
  Call call(Operands operands = {});

  int workers() const override { return threads_; }
  void run(int count, tilefold_job job, void* argument) noexcept override;

 private:
  int threads_;
  impl::Interruptible calls_;  // They count as one, so Ctrl-C also stops a long run of short ones.
};

}  // namespace tilefold::python
