// Hands out runs of the pages of one region, for a system that allows only one region of code.
#pragma once

#include <bitset>
#include <cstddef>
#include <optional>

namespace tilefold::impl {

// It allocates nothing itself, so that giving back cannot fail.
template <size_t kPages>
class PageRuns {
 public:
  // Gives the first page of the lowest run that is free and long enough.
  std::optional<size_t> take(size_t count) {
    while (first_free_ < kPages && taken_[first_free_]) ++first_free_;
    for (size_t page = first_free_, length = 0; page < kPages; ++page) {
      length = taken_[page] ? 0 : length + 1;
      if (length < count) continue;
      mark(page + 1 - count, count, true);
      return page + 1 - count;
    }
    return std::nullopt;
  }

  void give_back(size_t first, size_t count) {
    mark(first, count, false);
    if (first < first_free_) first_free_ = first;
  }

 private:
  void mark(size_t first, size_t count, bool is_taken) {
    for (size_t page = first; page < first + count; ++page) taken_[page] = is_taken;
  }

  std::bitset<kPages> taken_;
  size_t first_free_ = 0;  // All pages before it are taken.
};

}  // namespace tilefold::impl
