// FlatAxes numbers the places along some of a tensor's axes in row-major order, as if they were one
// axis. A sum that follows those numbers has the same order in every layout.
#pragma once

#include <bitset>
#include <vector>

#include "base/tensor.hpp"

namespace tilefold::impl {

using AxisSet = std::bitset<kMaxRank>;

inline AxisSet axes_in(Range axes) { return (1U << axes.end) - (1U << axes.begin); }

class FlatAxes {
 public:
  FlatAxes() = default;
  FlatAxes(const Tensor& tensor, AxisSet axes);

  int64_t count() const { return count_; }

  // A run is a range of places that one stride describes. It has blocks only if it is the tensor's
  // channels and there is no other run.
  bool is_one_run() const { return outer_.empty(); }
  int64_t run_length() const { return run_.extent; }
  int64_t stride() const { return run_.stride; }
  int64_t block() const { return run_.block; }

  // Gives the elements from place 0 to this one.
  int64_t offset(int64_t place) const;

  // Calls visit(range) for each part of `places` that lies in one run.
  template <class Visit>
  void for_each_run(Range places, const Visit& visit) const {
    for (int64_t begin = places.begin; begin < places.end;) {
      const int64_t end = std::min(places.end, round_up(begin + 1, run_.extent));
      visit(Range{begin, end});
      begin = end;
    }
  }

 private:
  struct Axis {
    int64_t extent = 1;
    int64_t stride = 1;
    int64_t block = 1;
  };

  Axis run_;
  std::vector<Axis> outer_;  // The innermost comes first.
  int64_t count_ = 1;
};

}  // namespace tilefold::impl
