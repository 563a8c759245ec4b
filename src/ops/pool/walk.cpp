#include "ops/pool/walk.hpp"

#include <numeric>
#include <utility>

namespace tilefold::impl::pool {
namespace {

// This is Euclid's extended algorithm. The two numbers must be coprime.
int64_t modular_inverse(int64_t value, int64_t modulus) {
  int64_t factor = 0;
  for (int64_t next = 1, a = modulus, b = value; b != 0; a = std::exchange(b, a % b)) {
    factor = std::exchange(next, factor - a / b * next);
  }
  return (factor + modulus) % modulus;
}

}  // namespace

Walk Walk::forward(const Axis& axis, Range counted) {
  Walk walk;
  walk.axis_ = axis;
  walk.counted_ = counted;
  walk.sources_ = axis.input;
  walk.step_ = axis.stride;
  walk.tap_step_ = axis.dilation;
  return walk;
}

Walk Walk::backward(const Axis& axis) {
  Walk walk;
  walk.way_ = Way::backward;
  walk.axis_ = axis;
  walk.sources_ = axis.output;
  if (axis.output == 1 && axis.dilation == 1) {  // The inputs of a lone window form one run.
    walk.step_ = 0;
    return walk;
  }
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  walk.period_ = std::min(axis.stride, axis.input);
  walk.tap_step_ = axis.dilation / common;
  walk.inverse_ = modular_inverse(walk.tap_step_, axis.stride / common);
  return walk;
}

Walk Walk::pointwise() const {
  Walk walk = *this;
  walk.way_ = Way::pointwise;
  return walk;
}

Range Walk::usual_taps() const {
  if (way_ == Way::pointwise || step_ == 0) return {1, 2};
  if (way_ == Way::forward) return {axis_.taps, axis_.taps + 1};
  const int64_t apart = axis_.stride / (axis_.dilation / tap_step_);
  return {std::max<int64_t>(axis_.taps / apart, 1), ceil_div(axis_.taps, apart) + 1};
}

Range Walk::sources_of(Range results) const {
  if (way_ == Way::pointwise || results.size() == 0) return results;
  if (way_ == Way::backward) {
    // These are the windows that start before the results end, and end after they start.
    return steps_inside(reach() - 1 - axis_.padding - results.begin, axis_.stride, sources_,
                        results.size() + reach() - 1);
  }
  const auto clamped = [&](int64_t source) { return std::clamp<int64_t>(source, 0, sources_); };
  return {clamped(axis_.source(results.begin, 0)),
          clamped(axis_.source(results.end - 1, 0) + reach())};
}

int64_t Walk::most_sources(int64_t results) const {
  if (way_ == Way::pointwise) return results;
  return std::min(sources_, way_ == Way::forward ? axis_.span(results)
                                                 : ceil_div(results + reach() - 1, axis_.stride));
}

// Gives a result's window as if the sources had no ends.
Run Walk::uncut_window(int64_t result) const {
  if (way_ != Way::backward) return {.source = axis_.source(result, 0), .taps = axis_.taps};
  // Output o holds the result at tap t if o * stride + t * dilation equals `padded`.
  const int64_t padded = result + axis_.padding;
  const int64_t common = quotient(axis_.dilation, tap_step_);
  const int64_t apart = quotient(axis_.stride, common);
  const int64_t first_tap = quotient(padded, common) % apart * inverse_ % apart;
  if (padded % common != 0 || first_tap >= axis_.taps) return {};
  const int64_t taps = ceil_div(axis_.taps - first_tap, apart);
  const int64_t last_tap = first_tap + (taps - 1) * apart;
  return {.source = (padded - last_tap * axis_.dilation) / axis_.stride, .taps = taps};
}

Run Walk::run_from(int64_t result, int64_t end) const {
  const int64_t left = ceil_div(end - result, period_);
  if (step_ == 0) {
    const int64_t held = axis_.taps - axis_.padding - result;
    return held > 0 ? Run{result, std::min(left, held), 0, 1} : Run{result, left};
  }
  const Run uncut = uncut_window(result);
  if (uncut.taps == 0) return {result, left};
  const Range inside = steps_inside(uncut.source, tap_step_, uncut.taps, sources_);
  Run run{result, 1, uncut.source + inside.begin * tap_step_, inside.size(), uncut.taps};
  if (run.taps == uncut.taps) {
    const int64_t last = run.source + (run.taps - 1) * tap_step_;
    run.count = std::min(left, ceil_div(sources_ - last, step_));
  } else if (way_ != Way::backward) {
    run.counted =
        steps_inside(uncut.source - counted_.begin, tap_step_, uncut.taps, counted_.size()).size();
  }
  if (way_ == Way::pointwise) run = {result, run.count, result, 1, run.counted};
  return run;
}

}  // namespace tilefold::impl::pool
