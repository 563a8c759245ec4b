// Memory for the tensors that exist only inside a chain.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <vector>

namespace tilefold::python {

/// Places blocks that come and go, each at the lowest offset that is free.
class Placement {
 public:
  size_t add(size_t bytes);
  void remove(size_t offset);
  size_t peak() const { return peak_; }

 private:
  struct Block {
    size_t begin;
    size_t end;
  };

  std::vector<Block> blocks_;  // In the order of their offsets.
  size_t peak_ = 0;
};

/// Uninitialised memory. The thread keeps it for the next unless it is large, since touching fresh
/// pages takes longer than a cheap layer does.
class Arena {
 public:
  struct Memory {
    std::unique_ptr<void, decltype(&std::free)> start{nullptr, std::free};
    size_t bytes = 0;
  };

  explicit Arena(size_t bytes);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  std::byte* start() const { return static_cast<std::byte*>(memory_.start.get()); }

 private:
  Memory memory_;  // Its own, since a signal handler may make another meanwhile.
};

}  // namespace tilefold::python
