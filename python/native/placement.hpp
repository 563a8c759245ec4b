// Decides where in one buffer each of a chain's intermediate tensors lies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/arithmetic.hpp"

namespace tilefold::python {

/// Gives each new block the lowest offset at which it fits between the blocks that are in use.
class Placement {
 public:
  size_t add(size_t bytes) {
    bytes =
        (std::max<size_t>(bytes, 1) + impl::kLineBytes - 1) / impl::kLineBytes * impl::kLineBytes;
    size_t begin = 0;
    auto next = blocks_.begin();
    for (; next != blocks_.end() && next->begin - begin < bytes; ++next) begin = next->end;
    blocks_.insert(next, {begin, begin + bytes});
    peak_ = std::max(peak_, begin + bytes);
    return begin;
  }

  void remove(size_t offset) {
    std::erase_if(blocks_, [&](const Block& block) { return block.begin == offset; });
  }

  /// The size of a buffer that holds every block that has been added.
  size_t peak() const { return peak_; }

 private:
  struct Block {
    size_t begin;
    size_t end;
  };

  std::vector<Block> blocks_;  // In the order of their offsets.
  size_t peak_ = 0;
};

}  // namespace tilefold::python
