#include "ops/lrn/window_sum.hpp"

#include <algorithm>
#include <numeric>

#include "base/interruption.hpp"

namespace tilefold::impl::lrn {

int WindowSum::spare_arrays(const Problem& problem) {
  int windows = 0;
  for (const Axis& axis : problem.axes) {
    if (axis.taps() > kMaxLrnTaps) return 3;
    if (axis.taps() > 1) ++windows;
  }
  return std::max(windows - 1, 0);
}

WindowSum::WindowSum(const Target& target, const Tiling& tiling, bool squares)
    : array_floats_(tiling.array_floats), squares_(squares) {
  // The axes are summed in the shape's order, so that the layout does not change the bits.
  std::array<int, kMaxRank> order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return tiling.axes[i].logical; });
  int sums = kInputArray;
  for (const int i : order) {
    const int64_t taps = tiling.axes[i].taps();
    // Only the first step squares what it reads. Several steps of a long window read the input, so
    // the squaring then gets a step of its own.
    if (squares && steps_.empty() && taps > kMaxLrnTaps) sums = add_steps(sums, 1, 0);
    if (taps > 1) sums = add_steps(sums, taps, tiling.array_strides[i]);
  }
  if (steps_.empty()) add_steps(sums, 1, 0);
  for (size_t i = 0; i + 1 < steps_.size(); ++i) {
    steps_[i].kernel = generate_lrn_rows(target, spec_of(steps_[i]));
  }
}

int WindowSum::add_steps(int from, int64_t count, int64_t stride) {
  constexpr int kParts = 4;
  Step step;
  int parts = from;
  int64_t covered = 0;
  if (count > kMaxLrnTaps) {
    const int64_t part = count / kParts;
    parts = add_steps(from, part, stride);
    for (; covered < kParts * part; covered += part) step.taps.push_back({parts, covered * stride});
  }
  for (; covered < count; ++covered) step.taps.push_back({from, covered * stride});
  while (step.to == from || step.to == parts) ++step.to;
  return steps_.emplace_back(std::move(step)).to;
}

// A step treats its whole array as one row. Sums that run over the end of a real row are garbage,
// but nothing uses them.
LrnRowSpec WindowSum::spec_of(const Step& step) const {
  return {.stage = LrnStage::sum,
          .taps = static_cast<int>(step.taps.size()),
          .squares = squares_ && &step == steps_.data(),
          .length = array_floats_ - step.taps.back().offset};
}

WindowSum::Taps WindowSum::run(const float* input, float* spares) const {
  Taps table;
  for (const Step& step : steps_) {
    std::ranges::transform(step.taps, table.begin(), [&](Tap tap) {
      return (tap.array == kInputArray ? input : spares + tap.array * array_floats_) + tap.offset;
    });
    if (&step == &steps_.back() || (array_floats_ > kLongPassFloats && is_interrupted())) break;
    step.kernel({.taps = table.data(), .to = spares + step.to * array_floats_});
  }
  return table;
}

}  // namespace tilefold::impl::lrn
