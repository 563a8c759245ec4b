// This is the LRN plan for a window that fits in registers. A task is one call of the kernel in
// kernels/stream.hpp, which goes straight from the input to the result without scratch.
#include <algorithm>

#include "base/error.hpp"
#include "ops/lrn/kernels/stream.hpp"
#include "ops/lrn/plan.hpp"

namespace tilefold::impl::lrn {
namespace {

// Gives the axis that is cut into tasks. Of the two innermost, it is the one without the window.
int cut_axis(const Problem& problem) { return problem.axes[0].halo() > 0 ? 1 : 0; }

LrnStreamSpec stream_spec(const Problem& problem, int64_t width) {
  const Axis& window = problem.axes[1 - cut_axis(problem)];
  return {.formula = problem.formula,
          .backward = problem.backward,
          .before = window.before,
          .after = window.after,
          .extent = window.extent,
          .width = width,
          .window_in_lanes = cut_axis(problem) == 1,
          .strides = problem.axes[1].strides,
          .types = problem.types,
          .blocks = window.blocks,
          .block_strides = window.strides};
}

// Whether to stream although the window's axis is not the contiguous one. The kernel then goes down
// columns and touches a new cache line at every step, which no hardware prefetcher follows. That
// pays only if a vector uses the whole line, the tensors are small enough to be in cache, and the
// prefetched lines find room: there must not be too many, nor all in a few cache sets.
bool suits_columns(const Problem& problem, const Target& target) {
  constexpr int64_t kMostFloats = 1 << 20;
  constexpr int64_t kMostRows = 512;
  int64_t floats = 1;
  for (const Axis& axis : problem.axes) floats *= axis.extent;
  const int64_t stride =
      problem.axes[1].strides[kInput] * size_of(problem.types[kInput]) / kFloatBytes;
  return target.lanes == kLineFloats && floats <= kMostFloats &&
         problem.axes[1].extent <= kMostRows && stride == unaliased_stride(stride);
}

class Streams final : public LrnPlan {
 public:
  Streams(const Problem& problem, const Target& target, int workers)
      : LrnPlan(workers, 0), axes_(problem.axes), cut_(cut_axis(problem)) {
    const int64_t width = axes_[cut_].extent;
    block_ = even_block(width, kTaskFloats / axes_[1 - cut_].extent);
    if (cut_ == 0) block_ = std::min(width, round_up(block_, 4 * kLineFloats));
    blocks_ = ceil_div(width, block_);
    if (blocks_ > 1) whole_ = generate_lrn_stream(target, stream_spec(problem, block_));
    last_ = generate_lrn_stream(target, stream_spec(problem, width - (blocks_ - 1) * block_));
  }

  Explanation explain() const override {
    return {{"lrn stream", concat("blocks of ", block_, " x ", axes_[1 - cut_].extent, " floats")},
            "The window fits in registers, and the tensors are contiguous along the same axis."};
  }

  int64_t task_count() const override {
    int64_t count = blocks_;
    for (int i = 2; i < kMaxRank; ++i) count *= axes_[i].extent;
    return count;
  }

  void work(const PerTensor<Pointer>& data, Team::Tasks tasks, float* /*scratch*/) const override {
    for (int64_t task = 0; tasks.take(task);) {
      PerTensor<Pointer> start = data;
      const auto move = [&](const Axis& axis, int64_t position) {
        for (size_t t = 0; t < start.size(); ++t) start[t] = start[t] + position * axis.strides[t];
      };
      const int64_t block = task % blocks_;
      move(axes_[cut_], block * block_);
      for (int64_t i = 2, rest = task / blocks_; rest > 0; rest /= axes_[i++].extent) {
        move(axes_[i], rest % axes_[i].extent);
      }
      (block == blocks_ - 1 ? last_ : whole_)(
          {start[kInput].address, start[kGradient].address, start[kResult].address});
    }
  }

 private:
  Axes axes_;
  int cut_;
  int64_t block_ = 0;
  int64_t blocks_ = 0;
  jit::Kernel<LrnStreamArguments> whole_;
  jit::Kernel<LrnStreamArguments> last_;
};

}  // namespace

bool can_stream(const Problem& problem, const Target& target) {
  const int window = 1 - cut_axis(problem);
  for (int i = 0; i < kMaxRank; ++i) {
    if (i != window && problem.axes[i].halo() > 0) return false;
    if (problem.axes[i].is_blocked() && (i != window || window != 0)) return false;
  }
  // Longer windows are summed in parts, which this kernel's order of additions would not match.
  if (problem.axes[window].taps() > kMaxLrnTaps) return false;
  // A general power is a long chain of dependent steps, which the other plans overlap better.
  return problem.has_contiguous_rows() && !problem.formula.uses_power() &&
         (window == 0 || suits_columns(problem, target)) &&
         fits_in_registers(target, stream_spec(problem, 1));
}

std::unique_ptr<Plan> make_streams(const Problem& problem, const Target& target, int workers) {
  return std::make_unique<Streams>(problem, target, workers);
}

}  // namespace tilefold::impl::lrn
