#pragma once

#include <algorithm>
#include <cstddef>

#include "base/arithmetic.hpp"
#include "kernels/reduce.hpp"

namespace tilefold::impl::conv {

// The lines that each prefetch step must cover. Past a few, they would starve the GEMM's own loads.
inline int prefetch_lines(int64_t bytes, int64_t steps) {
  constexpr int64_t kMostLines = 8;
  return static_cast<int>(
      std::min(kMostLines, ceil_div(bytes, std::max<int64_t>(steps, 1) * kLineBytes)));
}

// Deals a stretch of memory out to the GEMM calls that run before it is needed.
class PrefetchFeed {
 public:
  PrefetchFeed(const void* start, int64_t bytes, int64_t steps, int lines)
      : next_(static_cast<const std::byte*>(start)),
        step_(std::min(lines * kLineBytes, ceil_div(bytes, std::max<int64_t>(steps, 1)))) {}

  // The same pace over another stretch.
  PrefetchFeed from(const void* start) const {
    PrefetchFeed feed = *this;
    feed.next_ = static_cast<const std::byte*>(start);
    return feed;
  }

  Prefetch take(int64_t steps) {
    const Prefetch prefetch{next_, step_};
    next_ += step_ * steps;
    return prefetch;
  }

 private:
  const std::byte* next_;
  int64_t step_;
};

}  // namespace tilefold::impl::conv
