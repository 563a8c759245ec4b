#include "reference/pages.hpp"

#if defined(_WIN32)
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <new>

namespace tilefold::reference {

#if defined(_WIN32)
size_t page_size() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

std::span<std::byte> reserve_pages(size_t bytes, bool /*prefer_huge*/) {
  void* const start = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS);
  if (start == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(start), bytes};
}

void release_pages(std::span<std::byte> pages) { VirtualFree(pages.data(), 0, MEM_RELEASE); }

bool allow_access(std::span<std::byte> pages) {
  DWORD before = 0;
  return VirtualProtect(pages.data(), pages.size(), PAGE_READWRITE, &before) != 0;
}

bool forbid_access(std::span<std::byte> pages) {
  DWORD before = 0;
  return VirtualProtect(pages.data(), pages.size(), PAGE_NOACCESS, &before) != 0;
}
#else
size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::span<std::byte> reserve_pages(size_t bytes, [[maybe_unused]] bool prefer_huge) {
  void* const start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
#if defined(MADV_HUGEPAGE)
  if (prefer_huge) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(start), bytes};
}

void release_pages(std::span<std::byte> pages) { munmap(pages.data(), pages.size()); }

bool allow_access(std::span<std::byte> pages) {
  return mprotect(pages.data(), pages.size(), PROT_READ | PROT_WRITE) == 0;
}

bool forbid_access(std::span<std::byte> pages) {
  return mprotect(pages.data(), pages.size(), PROT_NONE) == 0;
}
#endif

}  // namespace tilefold::reference
