#include "onnx/plugin/threads.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace tilefold::onnx {
namespace {

// Each job holds its thread until no other has come for a while, so that one thread cannot do all.
class RollCall {
 public:
  explicit RollCall(int most) : most_(most) {}

  int take(const Ort::KernelContext& context) {
    const auto job = [](void* self, size_t /*index*/) { static_cast<RollCall*>(self)->answer(); };
    context.ParallelFor(job, static_cast<size_t>(most_), 0, this);
    return present_;
  }

 private:
  void answer() {
    constexpr std::chrono::milliseconds kPatience(4);
    std::unique_lock lock(mutex_);
    if (is_over_) return;
    const int place = ++present_;
    if (place < most_ && changed_.wait_for(lock, kPatience, [&] { return is_over_; })) return;
    if (place == present_) {  // The last to come ends it.
      is_over_ = true;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return is_over_; });
  }

  int most_;
  int present_ = 0;
  bool is_over_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace

// Threads that are busy with another run do not come, so it counts again at ever longer intervals.
int ThreadCount::in(const Ort::KernelContext& context) {
  if (is_given_) return count_;
  const uint64_t use = ++uses_;
  if (std::has_single_bit(use) && std::countr_zero(use) % 8 == 0 && count_ < get_num_threads()) {
    count_ = std::max(RollCall(get_num_threads()).take(context), count_.load());
  }
  return std::max(count_.load(), 1);
}

void SessionThreads::run(int count, tilefold_job job, void* argument) noexcept {
  std::pair work(job, argument);
  const auto each = [](void* data, size_t index) {
    const auto& [function, its_argument] = *static_cast<decltype(work)*>(data);
    function(its_argument, static_cast<int32_t>(index));
  };
  OrtStatus* const status = Ort::GetApi().KernelContext_ParallelFor(
      context_.GetOrtKernelContext(), each, static_cast<size_t>(count), 0, &work);
  if (status != nullptr) failure_ = Ort::Status(status);
}

}  // namespace tilefold::onnx
