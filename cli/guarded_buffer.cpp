#include "cli/guarded_buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

namespace tilefold::cli {

GuardedBuffer::GuardedBuffer(size_t bytes, Edge guarded) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (bytes > SIZE_MAX - 3 * page) throw std::bad_alloc();
  const size_t usable = (bytes + page - 1) / page * page;
  void* const start =
      mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {static_cast<std::byte*>(start), usable + 2 * page};

  const std::span<std::byte> inside = mapping_.subspan(page, usable);
  if (usable > 0 && mprotect(inside.data(), usable, PROT_READ | PROT_WRITE) != 0) {
    munmap(mapping_.data(), mapping_.size());
    throw std::bad_alloc();
  }
  madvise(inside.data(), usable, MADV_HUGEPAGE);  // Only a hint: faults dominate a large check.
  std::memset(inside.data(), static_cast<int>(kPoisonByte), usable);
  bytes_ = guarded == Edge::end ? inside.last(bytes) : inside.first(bytes);
  margin_ = guarded == Edge::end ? inside.first(usable - bytes) : inside.last(usable - bytes);
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_.data(), mapping_.size()); }

bool GuardedBuffer::margin_intact() const { return is_poison(margin_); }

}  // namespace tilefold::cli
