#include "base/memory.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <system_error>

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

uint8_t* map_writable(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return static_cast<uint8_t*>(pages);
}

}  // namespace

Buffer::Buffer(int64_t bytes) : size_(bytes) {
  if (bytes >= kHuge) throw std::bad_alloc();
  const int64_t huge_bytes = bytes / kHugePageBytes * kHugePageBytes;
  void* data = nullptr;
  if (posix_memalign(&data, huge_bytes > 0 ? kHugePageBytes : kLineBytes, bytes) != 0) {
    throw std::bad_alloc();
  }
  data_.reset(static_cast<std::byte*>(data));
  if (huge_bytes > 0) madvise(data, huge_bytes, MADV_HUGEPAGE);  // Only a wish.
}

CodeMemory::CodeMemory(std::span<const uint8_t> code)
    : start_(map_writable(code.size())), size_(code.size()) {
  std::memcpy(start_, code.data(), size_);
  if (mprotect(start_, size_, PROT_READ | PROT_EXEC) != 0) {
    const int cause = errno;
    munmap(start_, size_);
    throw std::system_error(cause, std::generic_category(),
                            "cannot make generated code executable");
  }
}

CodeMemory::~CodeMemory() { munmap(start_, size_); }

}  // namespace tilefold::impl
