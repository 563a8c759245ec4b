// Linux's side of os.hpp for memory and generated code.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>
#include <system_error>
#include <tuple>

#include "base/os.hpp"

namespace tilefold::impl::os {

void prefer_huge_pages(void* start, size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

std::span<uint8_t> map_code(std::span<const uint8_t> code) {
  void* const pages = mmap(nullptr, code.size(), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  std::memcpy(pages, code.data(), code.size());
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + code.size());
  if (mprotect(pages, code.size(), PROT_READ | PROT_EXEC) != 0) {
    const int cause = errno;
    munmap(pages, code.size());
    if (cause == ENOMEM) throw std::bad_alloc();
    throw std::system_error(
        cause, std::generic_category(),
        "cannot make generated code executable (TILEFOLD_ISA=interpreter needs none, but is slow)");
  }
  return {static_cast<uint8_t*>(pages), code.size()};
}

void unmap_code(std::span<uint8_t> code) { munmap(code.data(), code.size()); }

void retire_code(std::span<uint8_t> code) { madvise(code.data(), code.size(), MADV_DONTNEED); }

// perf looks for the names of generated code in /tmp/perf-PID.map.
void name_code(std::span<const uint8_t> code, std::string_view file, std::string_view function) {
  std::array<char, 256> text{};
  std::snprintf(text.data(), text.size(), "/tmp/perf-%d.map", getpid());
  const int map = open(text.data(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (map < 0) return;
  std::snprintf(text.data(), text.size(), "%zx %zx tilefold::%.*s::%.*s\n",
                reinterpret_cast<size_t>(code.data()), code.size(), static_cast<int>(file.size()),
                file.data(), static_cast<int>(function.size()), function.data());
  std::ignore = write(map, text.data(), std::strlen(text.data()));
  close(map);
}

}  // namespace tilefold::impl::os
