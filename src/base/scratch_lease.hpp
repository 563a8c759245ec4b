// The library's own scratch memory, for calls whose callers bring none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/memory.hpp"

namespace tilefold::impl {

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
