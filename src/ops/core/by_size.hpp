#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <vector>

namespace tilefold::impl {

// BySize holds one kernel, or other object, for each size of block. A kernel's sizes are fixed when
// it is generated, so a range that is cut into blocks needs two: one for the whole blocks and one
// for a shorter last block.
template <class T>
class BySize {
 public:
  BySize() = default;

  template <class Make>
  BySize(int64_t total, int64_t block, const Make& make) {
    cover(total, block, make);
  }

  // Calls make(size) for each size that cutting `total` by `block` gives, unless it is held.
  template <class Make>
  void cover(int64_t total, int64_t block, const Make& make) {
    for (const int64_t size : {std::min(total, block), total % block}) {
      if (size > 0 && find(size) == items_.end()) items_.emplace_back(size, make(size));
    }
  }

  // Aborts on a size that was not covered. That is a fault of the library, and must not go unseen.
  const T& operator[](int64_t size) const {
    const auto found = find(size);
    if (found == items_.end()) std::abort();
    return found->second;
  }

 private:
  using Item = std::pair<int64_t, T>;

  auto find(int64_t size) const { return std::ranges::find(items_, size, &Item::first); }

  std::vector<Item> items_;
};

}  // namespace tilefold::impl
