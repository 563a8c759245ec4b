// This is the LRN plan for a short window that runs across contiguous rows, as it does across the
// channels of a channels-first tensor. A task takes a strip of adjacent elements down the window's
// axis, a row at a time. Its taps are rows of the input itself, so nothing is copied. The backward
// pass keeps the `terms` of the latest window in a ring of rows in scratch.
#include <algorithm>

#include "base/error.hpp"
#include "ops/lrn/plan.hpp"

namespace tilefold::impl::lrn {
namespace {

// Strips are long to keep the hardware's prefetcher going, which matters more than staying in L1.
constexpr int64_t kMostStripFloats = 4096;
constexpr int64_t kLeastStripFloats = 256;
constexpr int64_t kRingStride = kMostStripFloats + 5 * kLineFloats;

bool has_halo(const Axis& axis) { return axis.halo() > 0; }

class Sweep final : public LrnPlan {
 public:
  Sweep(const Problem& problem, const Target& target, int workers)
      : LrnPlan(workers, sweep_scratch(problem)),
        backward_(problem.backward),
        others_(problem.axes) {
    std::swap(swept_, *std::ranges::find_if(others_, has_halo));
    const int64_t pixels = others_[0].extent;
    strips_ = ceil_div(pixels, kMostStripFloats);
    if (task_count() % workers != 0) strips_ = round_up(strips_, workers);
    strip_ = std::max(round_up(ceil_div(pixels, strips_), kLineFloats), kLeastStripFloats);
    strips_ = ceil_div(pixels, strip_);
    if (strips_ > 1) whole_ = generate(problem, target, strip_);
    last_ = generate(problem, target, pixels - (strips_ - 1) * strip_);
  }

  Explanation explain() const override {
    return {{"lrn sweep", concat("strips of ", std::min(strip_, others_[0].extent), " floats")},
            "The window runs across contiguous rows, which are read where they lie."};
  }

  int64_t task_count() const override {
    int64_t count = strips_;
    for (int i = 1; i < kMaxRank; ++i) count *= others_[i].extent;
    return count;
  }

  void work(const PerTensor<Pointer>& data, Team::Tasks tasks, float* scratch) const override {
    std::fill_n(scratch, strip_, 0.F);
    for (int64_t task = 0; tasks.take(task);) {
      const Kernels& kernels = task % strips_ == strips_ - 1 ? last_ : whole_;
      const Strip strip{start_of(task, data), swept_, scratch};
      if (backward_) {
        run_backward(kernels, strip);
      } else {
        run_forward(kernels, strip);
      }
    }
  }

 private:
  struct Kernels {
    LrnRowKernel normalise;  // It writes the output, or in the backward pass the `terms`.
    LrnRowKernel gradient;
  };

  using Taps = std::array<const void*, kMaxLrnTaps>;

  struct Strip {
    PerTensor<Pointer> start;
    const Axis& axis;
    float* scratch;  // A row of zeros, and then the ring.

    void* row(int tensor, int64_t i) const {
      return (start[tensor] + i * axis.strides[tensor]).address;
    }
    float* terms(int64_t i) const {
      return scratch + (1 + 2 * (i - quotient(i, axis.taps()) * axis.taps())) * kRingStride;
    }
    float* scaled(int64_t i) const { return terms(i) + kRingStride; }

    // Gives the taps of the window that starts at row `first`. Rows outside the axis are zeros.
    template <class Row>
    Taps taps(int64_t first, const Row& row_at) const {
      Taps table;
      for (int64_t i = first; i < first + axis.taps(); ++i) {
        table[i - first] = Range{0, axis.extent}.contains(i) ? row_at(i) : scratch;
      }
      return table;
    }
    Taps inputs_around(int64_t i) const {
      return taps(i - axis.before, [this](int64_t j) { return row(kInput, j); });
    }
  };

  Kernels generate(const Problem& problem, const Target& target, int64_t length) const {
    const auto taps = static_cast<int>(swept_.taps());
    LrnRowSpec spec{backward_ ? LrnStage::terms : LrnStage::output, problem.formula, taps, true,
                    length};
    const auto [x, g, result] = problem.types;
    spec.types = {x, x, g, backward_ ? Type::f32 : result};
    const auto prefetch = [&](int tensor, int64_t rows) {
      spec.prefetches.push_back(
          {tensor, problem.types[tensor], (rows + 1) * swept_.strides[tensor]});
    };
    prefetch(kInput, swept_.after);
    prefetch(kResult, backward_ ? -swept_.before : 0);
    if (!backward_) return {generate_lrn_rows(target, spec), {}};
    prefetch(kGradient, 0);
    return {generate_lrn_rows(target, spec), generate_lrn_rows(target, {LrnStage::gradient,
                                                                        problem.formula,
                                                                        taps,
                                                                        false,
                                                                        length,
                                                                        {},
                                                                        {.x = x, .to = result}})};
  }

  PerTensor<Pointer> start_of(int64_t task, PerTensor<Pointer> data) const {
    for (int i = 0; i < kMaxRank; ++i) {
      const int64_t count = i == 0 ? strips_ : others_[i].extent;
      const int64_t position = task % count * (i == 0 ? strip_ : 1);
      for (size_t t = 0; t < data.size(); ++t) data[t] = data[t] + position * others_[i].strides[t];
      task /= count;
    }
    return data;
  }

  void run_forward(const Kernels& kernels, const Strip& strip) const {
    for (int64_t i = 0; i < swept_.extent; ++i) {
      const void* x = strip.row(kInput, i);
      void* y = strip.row(kResult, i);
      kernels.normalise(
          {.taps = strip.inputs_around(i).data(), .x = x, .to = y, .prefetched = {x, nullptr, y}});
    }
  }

  // A row's gradient is computed as soon as the last window that holds the row is done.
  void run_backward(const Kernels& kernels, const Strip& strip) const {
    for (int64_t i = 0; i < swept_.extent + swept_.before; ++i) {
      if (i < swept_.extent) {
        const void* x = strip.row(kInput, i);
        const void* g = strip.row(kGradient, i);
        kernels.normalise({.taps = strip.inputs_around(i).data(),
                           .x = x,
                           .g = g,
                           .to = strip.scaled(i),
                           .terms = strip.terms(i),
                           .prefetched = {x, g, strip.row(kResult, i)}});
      }
      if (const int64_t done = i - swept_.before; done >= 0) {
        const Taps terms =
            strip.taps(done - swept_.after, [&](int64_t j) { return strip.terms(j); });
        kernels.gradient({.taps = terms.data(),
                          .x = strip.row(kInput, done),
                          .g = strip.scaled(done),
                          .to = strip.row(kResult, done)});
      }
    }
  }

  bool backward_;
  Axis swept_;
  Axes others_;  // With an axis of extent 1 in the swept one's place.
  int64_t strip_ = 0;
  int64_t strips_ = 0;
  Kernels whole_;
  Kernels last_;
};

}  // namespace

bool can_sweep(const Problem& problem) {
  return problem.has_contiguous_rows() && !has_halo(problem.axes[0]) &&
         std::ranges::none_of(problem.axes, &Axis::is_blocked) &&
         std::ranges::count_if(problem.axes, has_halo) == 1 &&
         std::ranges::find_if(problem.axes, has_halo)->taps() <= kMaxLrnTaps;
}

int64_t sweep_scratch(const Problem& problem) {
  const int64_t taps = std::ranges::max(problem.axes, {}, &Axis::taps).taps();
  return (1 + (problem.backward && taps <= kMaxLrnTaps ? 2 * taps : 0)) * kRingStride;
}

std::unique_ptr<Plan> make_sweep(const Problem& problem, const Target& target, int workers) {
  return std::make_unique<Sweep>(problem, target, workers);
}

}  // namespace tilefold::impl::lrn
