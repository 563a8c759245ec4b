// macOS's side of os.hpp for memory and generated code. A hardened program may have code only in
// one region with MAP_JIT, which each thread sees as either writable or executable.
#include <libkern/OSCacheControl.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <mutex>
#include <new>
#include <system_error>

#include "base/arithmetic.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/os.hpp"
#include "base/page_runs.hpp"

namespace tilefold::impl::os {
namespace {

// These are only addresses until they are used: 2 GiB on Apple silicon.
constexpr size_t kCodePages = 1 << 17;

// ForkSafeLocks::global().quick guards both.
constinit uint8_t* region = nullptr;
constinit PageRuns<kCodePages> runs;

size_t pages_for(size_t bytes) { return ceil_div(static_cast<int64_t>(bytes), page_bytes()); }

uint8_t* map_region() {
  void* const start = mmap(nullptr, kCodePages * page_bytes(), PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANON | MAP_JIT, -1, 0);
  if (start != MAP_FAILED) return static_cast<uint8_t*>(start);
  if (errno == ENOMEM) throw std::bad_alloc();
  throw std::system_error(errno, std::generic_category(),
                          "cannot make generated code executable: a program with the hardened "
                          "runtime needs the entitlement com.apple.security.cs.allow-jit "
                          "(TILEFOLD_ISA=interpreter needs none, but is slow)");
}

uint8_t* take_pages(size_t count) {
  const std::lock_guard lock(ForkSafeLocks::global().quick);
  if (region == nullptr) region = map_region();
  const std::optional<size_t> first = runs.take(count);
  if (!first) throw std::bad_alloc();
  return region + *first * page_bytes();
}

}  // namespace

void prefer_huge_pages(void* /*start*/, size_t /*bytes*/) {}

std::span<uint8_t> map_code(std::span<const uint8_t> code) {
  uint8_t* const pages = take_pages(pages_for(code.size()));
  pthread_jit_write_protect_np(0);
  std::memcpy(pages, code.data(), code.size());
  pthread_jit_write_protect_np(1);
  sys_icache_invalidate(pages, code.size());
  return {pages, code.size()};
}

void unmap_code(std::span<uint8_t> code) {
  retire_code(code);
  const std::lock_guard lock(ForkSafeLocks::global().quick);
  runs.give_back((code.data() - region) / page_bytes(), pages_for(code.size()));
}

void retire_code(std::span<uint8_t> code) {
  madvise(code.data(), pages_for(code.size()) * page_bytes(), MADV_FREE);
}

void name_code(std::span<const uint8_t> /*code*/, std::string_view /*file*/,
               std::string_view /*function*/) {}

}  // namespace tilefold::impl::os
