// A walk says, along one axis, which sources each result of pooling is folded from. To fold is to
// reduce to one value, such as a maximum or a sum. Forward, the sources are inputs and the results
// are outputs. Backward, it is the other way round.
#pragma once

#include "ops/core/axis.hpp"

namespace tilefold::impl::pool {

// A run is a series of results, a period apart, whose windows have the same number of taps once
// their padding is left out.
struct Run {
  int64_t first = 0;
  int64_t count = 1;
  int64_t source = 0;  // The first source of the first result.
  int64_t taps = 0;
  int64_t counted = 0;  // The taps that count in an average's divisor.
};

class Walk {
 public:
  Walk() = default;

  // Each output folds its window of inputs. An average's divisor counts the taps that fall in
  // `counted`, which may include padding.
  static Walk forward(const Axis& axis, Range counted);
  // Each input folds the outputs whose windows hold it.
  static Walk backward(const Axis& axis);
  // Gives a walk with this forward walk's divisors, in which each output's only source is itself.
  Walk pointwise() const;

  int64_t period() const { return period_; }
  // These are distances in sources: from one result of a run to the next, and from tap to tap.
  int64_t step() const { return way_ == Way::pointwise ? 1 : std::min(step_, sources_); }
  int64_t tap_step() const { return std::min(tap_step_, sources_); }

  // Gives the number of taps of windows that meet no edge. Backward, there may be two such numbers.
  Range usual_taps() const;

  // These give the sources that some results read, and a bound on their number for so many results.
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
  // The inverse of tap_step_, modulo the distance between the taps that reach one input.
  int64_t inverse_ = 0;
};

}  // namespace tilefold::impl::pool
