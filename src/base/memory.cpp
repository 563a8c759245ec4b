#include "base/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>
#include <system_error>

#include "base/arithmetic.hpp"
#include "base/environment.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace tilefold::impl {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

uint8_t* map_writable(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return static_cast<uint8_t*>(pages);
}

// perf looks for the names of generated code in this file.
void tell_perf(const uint8_t* start, size_t bytes, std::string_view file,
               std::string_view function) {
  std::array<char, 256> text{};
  std::snprintf(text.data(), text.size(), "/tmp/perf-%d.map", getpid());
  const int map = open(text.data(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (map < 0) return;
  file = file.substr(file.rfind('/') + 1);
  file = file.substr(0, file.find('.'));
  std::snprintf(text.data(), text.size(), "%zx %zx tilefold::%.*s::%.*s\n",
                reinterpret_cast<size_t>(start), bytes, static_cast<int>(file.size()), file.data(),
                static_cast<int>(function.size()), function.data());
  std::ignore = write(map, text.data(), std::strlen(text.data()));
  close(map);
}

}  // namespace

int64_t& plan_bytes_made() {
  thread_local int64_t bytes = 0;
  return bytes;
}

// Not posix_memalign: glibc gives the slack away, so a freed block is too small for the same
// request again, and the heap keeps growing.
Buffer::Buffer(int64_t bytes) : size_(bytes) {
  if (bytes >= kHuge) throw std::bad_alloc();
  const int64_t huge_bytes = bytes / kHugePageBytes * kHugePageBytes;
  const int64_t alignment = huge_bytes > 0 ? kHugePageBytes : kLineBytes;
  block_.reset(static_cast<std::byte*>(std::malloc(bytes + alignment)));
  if (!block_) throw std::bad_alloc();
  offset_ = -reinterpret_cast<intptr_t>(block_.get()) & (alignment - 1);
  if (huge_bytes > 0) madvise(this->bytes(), huge_bytes, MADV_HUGEPAGE);  // Only a wish.
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(block_.get(), offset_);
  ASAN_POISON_MEMORY_REGION(this->bytes() + bytes, alignment - offset_);
#endif
}

CodeMemory::CodeMemory(std::span<const uint8_t> code, std::string_view file,
                       std::string_view function)
    : start_(map_writable(code.size())), size_(code.size()) {
  std::memcpy(start_, code.data(), size_);
  if (mprotect(start_, size_, PROT_READ | PROT_EXEC) != 0) {
    const int cause = errno;
    munmap(start_, size_);
    if (cause == ENOMEM) throw std::bad_alloc();
    throw std::system_error(
        cause, std::generic_category(),
        "cannot make generated code executable (TILEFOLD_ISA=interpreter needs none, but is slow)");
  }
  plan_bytes_made() += round_up(std::ssize(code), getpagesize());
  named_ = environment().perf_map;
  if (named_) tell_perf(start_, size_, file, function);
}

CodeMemory::~CodeMemory() {
  // perf cannot forget a name, so such an address must not be used again.
  if (named_) {
    madvise(start_, size_, MADV_DONTNEED);
  } else {
    munmap(start_, size_);
  }
}

}  // namespace tilefold::impl
