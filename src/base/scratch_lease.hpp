#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/arithmetic.hpp"
#include "base/memory.hpp"

namespace tilefold::impl {

// Where an array lies in a block of scratch.
template <class T>
struct Slot {
  int64_t offset = 0;
  T* in(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
};

// Lays arrays out one after another, each on a cache line.
class ScratchLayout {
 public:
  template <class T>
  Slot<T> add(int64_t count) {
    const Slot<T> slot{bytes_};
    bytes_ = std::min(kHuge, bytes_ + round_up(capped_product(count, sizeof(T)), kLineBytes));
    return slot;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

// Borrows one of the library's own scratch buffers. All layers share them, so a network keeps one
// buffer warm, and there are only as many as calls have run at once.
class ScratchLease {
 public:
  explicit ScratchLease(int64_t bytes);
  ~ScratchLease();
  ScratchLease(const ScratchLease&) = delete;
  ScratchLease& operator=(const ScratchLease&) = delete;

  std::byte* bytes() const { return buffer_->bytes(); }

 private:
  std::unique_ptr<Buffer> buffer_;
};

}  // namespace tilefold::impl
