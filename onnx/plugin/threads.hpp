// Runs Tilefold's jobs on the threads of the session.
#pragma once

#include <atomic>

#include "onnx/plugin/ort.hpp"

namespace tilefold::onnx {

// The number of a session's threads, which ONNX Runtime does not tell a plugin.
class ThreadCount {
 public:
  // With 0, it counts the threads that come when they are called.
  explicit ThreadCount(int given) : count_(given), is_given_(given > 0) {}

  int in(const Ort::KernelContext& context);

 private:
  std::atomic<int> count_;
  std::atomic<uint64_t> uses_ = 0;
  bool is_given_;
};

class SessionThreads : public Executor {
 public:
  SessionThreads(const Ort::KernelContext& context, int count) : context_(context), count_(count) {}

  int workers() const override { return count_; }
  void run(int count, tilefold_job job, void* argument) noexcept override;

  // Throws if ONNX Runtime failed to run some jobs.
  void check() const { Ort::ThrowOnError(failure_); }

 private:
  Ort::KernelContext context_;
  int count_;
  Ort::Status failure_{nullptr};
};

}  // namespace tilefold::onnx
