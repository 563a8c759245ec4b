// One axis of one pass over a tensor: which sources each result folds.
#pragma once

#include "ops/core/axis.hpp"

namespace tilefold::impl::pool {

// Results, a period apart, whose windows have one size once their padding is left out.
struct Run {
  int64_t first = 0;
  int64_t count = 1;
  int64_t source = 0;  // The first result's first.
  int64_t taps = 0;
  int64_t counted = 0;  // In an average's divisor.
};

class Walk {
 public:
  Walk() = default;

  // Outputs fold inputs. A divisor counts the positions in `counted`, which may include padding.
  static Walk forward(const Axis& axis, Range counted);
  // Inputs fold the outputs whose windows hold them.
  static Walk backward(const Axis& axis);
  // This forward walk's divisors, but each output has only itself for a source.
  Walk pointwise() const;

  int64_t period() const { return period_; }
  // In sources: between a run's results, and between a result's taps.
  int64_t step() const { return way_ == Way::pointwise ? 1 : std::min(step_, sources_); }
  int64_t tap_step() const { return std::min(tap_step_, sources_); }

  // The taps of the windows that meet no edge. Backward, there may be two such numbers.
  Range usual_taps() const;

  // All that these results read, and a bound on its size for any so many results.
  Range sources_of(Range results) const;
  int64_t most_sources(int64_t results) const;

  template <class Visit>
  void for_each_run(Range results, const Visit& visit) const {
    for (int64_t phase = 0; phase < std::min(period_, results.size()); ++phase) {
      for (int64_t next = results.begin + phase; next < results.end;) {
        const Run run = run_from(next, results.end);
        visit(run);
        next += run.count * period_;
      }
    }
  }

 private:
  enum class Way { forward, backward, pointwise };

  int64_t reach() const { return (axis_.taps - 1) * axis_.dilation + 1; }
  Run uncut_window(int64_t result) const;
  Run run_from(int64_t result, int64_t end) const;

  Way way_ = Way::forward;
  Axis axis_;
  Range counted_{0, 1};
  int64_t sources_ = 1;
  int64_t period_ = 1;
  int64_t step_ = 1;
  int64_t tap_step_ = 1;
  int64_t inverse_ = 0;  // Of tap_step_, modulo the taps that a backward result's are apart.
};

}  // namespace tilefold::impl::pool
