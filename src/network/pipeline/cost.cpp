#include "network/pipeline/cost.hpp"

#include <limits>

#include "network/pipeline/cut.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::network {
namespace {

using conv::real;

// A worker's buffers and weights take at most so many times L2. Layers whose weights fill L2 gain
// from staying in L3.
constexpr double kMostFootprint = 8;

// A halo may span so many blocks. That bounds the kinds of block.
constexpr int64_t kMostHaloBlocks = 2;

// The estimates are rough, so a pipeline must promise this share of the time.
constexpr double kLeastSaving = 0.03;

// To start a part takes as long as to start so many tasks.
constexpr double kTasksForPart = 4;

// Where Winograd prefetches, this share of its wait is left.
constexpr double kWaitAfterPrefetching = 0.6;

double bytes_in(const View& view) {
  return real(view.shape().elements()) * real(size_of(view.tensor.type));
}

class PipelineCosts {
 public:
  PipelineCosts(std::span<const Stage> stages, const Cpu& cpu, int workers)
      : stages_(stages), cpu_(cpu), workers_(workers), rolling_(rolling_axis(stages)) {
    for (int axis = 0; axis < kAxes; ++axis) {
      periods_[axis] = period_of(stages, axis);
      extents_[axis] = stages.back().axes[axis].elements();
    }
  }

  Blocking best() const {
    const double in_turn = cycles_in_turn();
    Blocking best{{}, 0};
    const auto consider = [&](const Point& block) {
      const double saving = in_turn - cycles_with(block);
      if (saving > std::max(best.saving, kLeastSaving * in_turn)) best = {block, saving};
    };
    // A block is some whole samples, or a strip of one band of a sample.
    for_each_length(kBatch, [&](int64_t samples) {
      consider({samples, extents_[kDepth], extents_[kHeight], extents_[kWidth]});
    });
    const auto with_strips = [&](int64_t width) {
      Point block{1, extents_[kDepth], extents_[kHeight], width};
      if (rolling_ == kDepth) block[kHeight] = length_near(kHeight, width);
      for_each_length(rolling_, [&](int64_t rows) {
        block[rolling_] = rows;
        consider(block);
      });
    };
    rolling_ == kWidth ? with_strips(1) : for_each_length(kWidth, with_strips);
    return best;
  }

 private:
  // Gives a block's length that is near the limit, and cuts the axis evenly.
  int64_t length_near(int axis, int64_t limit) const {
    const std::optional<Period>& period = periods_[axis];
    if (!period) return extents_[axis];
    return std::min(extents_[axis], round_up(even_block(extents_[axis], limit), period->length()));
  }

  template <class Visit>
  void for_each_length(int axis, const Visit& visit) const {
    for (int64_t limit = 1, length = 0; length < extents_[axis]; limit += 1 + limit / 3) {
      const int64_t next = length_near(axis, limit);
      if (next > length) visit(length = next);
    }
  }

  // Gives the cycles for each byte that is read or written, within a working set of this size.
  double byte_cycles(double working) const {
    return conv::l2_misses(working, cpu_) * conv::far_cycles(working, cpu_);
  }

  // Gives the bytes of the pipeline's inner values that a stage waits for, if they miss the cache.
  double inner_bytes(int64_t index) const {
    const Stage& stage = stages_[index];
    const auto operands =
        std::ranges::count_if(stage.operands_from, [&](int64_t from) { return from <= index; });
    const double bytes =
        (stage.input_from <= index ? bytes_in(stage.action.input) : 0) +
        bytes_in(stage.action.output) * real(operands + int{index + 1 < std::ssize(stages_)});
    const bool prefetches = stage.tile && cpu_.tuning.prefetches_for_transforms;
    return prefetches ? kWaitAfterPrefetching * bytes : bytes;
  }

  // Gives the cycles for a byte that L2 has lost, when a stage runs by itself. Other cores may take
  // some of what fits in L3, but a stage with much arithmetic fetches that in time.
  double far_cycles(const Stage& stage, double working) const {
    const double far = conv::far_cycles(working, cpu_);
    const bool is_hidden = working < real(cpu_.tuning.l3_bytes) && 3 * working * far < stage.cycles;
    return is_hidden ? 1 / cpu_.costs().l3_bandwidth : far;
  }

  double cycles_in_turn() const {
    double cycles = 0;
    for (int64_t index = 0; index < std::ssize(stages_); ++index) {
      const Stage& stage = stages_[index];
      const double working =
          bytes_in(stage.action.input) +
          bytes_in(stage.action.output) * real(1 + std::ssize(stage.operands_from));
      const double missed = conv::l2_misses(working / workers_, cpu_) * inner_bytes(index);
      cycles += (stage.cycles + missed * far_cycles(stage, working)) / workers_ +
                (workers_ > 1 ? cpu_.costs().wake : 0);
    }
    return cycles;
  }

  // One stage's work for a block.
  struct Work {
    double held = 1;      // The pixels in its buffer.
    double kept = 0;      // The share of those that it keeps from the last block.
    double rows = 1;      // The rows that it computes.
    double repeated = 1;  // How many times each of its outputs is computed, on average.
  };

  std::optional<Work> work_of(int64_t index, const Point& block, const Point& counts) const {
    Work work;
    for (int axis = 0; axis < kAxes; ++axis) {
      const int64_t all = stages_[index].axes[axis].elements();
      int64_t step = all;
      int64_t halo = 0;
      if (const std::optional<Period>& period = periods_[axis]; counts[axis] > 1) {
        if (!period || period->reach * period->length() > kMostHaloBlocks * block[axis])
          return std::nullopt;
        step = block[axis] / period->length() * period->steps[index];
        halo = period->halos[index];
      }
      // Each worker starts afresh on its share, and about once more as it helps the others.
      const double starts = axis != rolling_ ? real(counts[axis] - 1)
                                             : 2 * real(workers_ - 1) * real(counts[axis]) /
                                                   std::max(real(volume(counts)), 2.0 * workers_);
      work.repeated *= 1 + starts * real(halo) / real(all);
      work.held *= real(std::min(all, step + halo));
      if (axis == rolling_) work.kept = real(halo) / real(step + halo);
      if (axis < kWidth) work.rows *= real(std::min(all, step));
    }
    return work;
  }

  double cycles_with(const Point& block) const {
    constexpr double kNever = std::numeric_limits<double>::infinity();
    Point counts;
    for (int axis = 0; axis < kAxes; ++axis) counts[axis] = ceil_div(extents_[axis], block[axis]);
    const int64_t tasks = volume(counts);
    double footprint = bytes_in(stages_.front().action.input) / real(tasks);
    double traffic = 0;
    double cycles = 0;
    for (int64_t index = 0; index < std::ssize(stages_); ++index) {
      const Stage& stage = stages_[index];
      const std::optional<Work> work = work_of(index, block, counts);
      if (!work) return kNever;
      const double held = work->held * real(pixel_bytes(stage.action.output));
      footprint += held + stage.weight_bytes;
      traffic += inner_bytes(index) + real(tasks) * stage.weight_bytes;
      const Costs& costs = cpu_.costs();
      double overhead = kTasksForPart * costs.task +
                        (work->rows + 3) * real(stage.panels) * costs.call +
                        conv::staging_cycles(held * work->kept / kFloatBytes, 0, false, cpu_);
      // Winograd transforms its weights for each part.
      if (stage.tile) overhead += conv::packing_cycles(stage.weight_bytes / kFloatBytes, cpu_);
      cycles += stage.cycles * work->repeated + real(tasks) * overhead;
    }
    if (footprint > kMostFootprint * real(cpu_.tuning.l2_bytes)) return kNever;
    return conv::in_parallel(cycles + traffic * byte_cycles(footprint), tasks, workers_, cpu_);
  }

  std::span<const Stage> stages_;
  const Cpu& cpu_;
  int workers_;
  int rolling_;
  Point extents_{};
  std::array<std::optional<Period>, kAxes> periods_;
};

}  // namespace

Blocking choose_blocking(std::span<const Stage> stages, const Cpu& cpu, int workers) {
  return PipelineCosts(stages, cpu, workers).best();
}

}  // namespace tilefold::impl::network
