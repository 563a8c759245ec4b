// Moments describe a set of values, and those of two sets combine without cancellation. They are
// doubles, so that millions of pieces add no error that f32 could show.
#pragma once

namespace tilefold::impl::norm {

struct Moments {
  double mean = 0;
  double variance = 0;

  // Takes in other values, which are this share of the two sets together.
  void add(const Moments& other, double share) {
    const double distance = other.mean - mean;
    mean += share * distance;
    variance = (1 - share) * (variance + share * distance * distance) + share * other.variance;
  }
};

}  // namespace tilefold::impl::norm
