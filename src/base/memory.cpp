#include "base/memory.hpp"

#include <new>

#include "base/arithmetic.hpp"
#include "base/os.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace tilefold::impl {

int64_t& plan_bytes_made() {
  thread_local int64_t bytes = 0;
  return bytes;
}

// The block is aligned by hand. glibc's posix_memalign gives the slack away, so a freed block is
// too small for the same request again, and the heap keeps growing.
Buffer::Buffer(int64_t bytes) : size_(bytes) {
  if (bytes >= kHuge) throw std::bad_alloc();
  const int64_t huge_bytes = bytes / kHugePageBytes * kHugePageBytes;
  const int64_t alignment = huge_bytes > 0 ? kHugePageBytes : kLineBytes;
  block_.reset(static_cast<std::byte*>(std::malloc(bytes + alignment)));
  if (!block_) throw std::bad_alloc();
  offset_ = -reinterpret_cast<intptr_t>(block_.get()) & (alignment - 1);
  if (huge_bytes > 0) os::prefer_huge_pages(this->bytes(), huge_bytes);
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(block_.get(), offset_);
  ASAN_POISON_MEMORY_REGION(this->bytes() + bytes, alignment - offset_);
#endif
}

}  // namespace tilefold::impl
