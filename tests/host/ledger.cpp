#include "tests/host/ledger.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdlib>
#include <new>

constinit tilefold::Ledger tilefold::ledger;

using tilefold::ledger;

extern "C" {
void* __real_mmap(void* start, size_t bytes, int protection, int flags, int file, off_t offset);
int __real_munmap(void* start, size_t bytes);
int __real_mprotect(void* start, size_t bytes, int protection);
void* __real_malloc(size_t bytes);
void __real_free(void* memory);
}

namespace {

void enter(int64_t sign, size_t bytes) {
  ledger.blocks += sign;
  ledger.bytes += sign * static_cast<int64_t>(bytes);
}

size_t in_whole_pages(size_t bytes) { return (bytes + 4095) / 4096 * 4096; }

void* new_object(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  if (ledger.objects.grant() && posix_memalign(&memory, alignment, bytes) == 0) {
    enter(1, malloc_usable_size(memory));
  }
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

extern "C" {

void* __wrap_mmap(void* start, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (!ledger.others.grant()) return MAP_FAILED;
  enter(1, in_whole_pages(bytes));
  return __real_mmap(start, bytes, protection, flags, file, offset);
}

int __wrap_munmap(void* start, size_t bytes) {
  enter(-1, in_whole_pages(bytes));
  return __real_munmap(start, bytes);
}

int __wrap_mprotect(void* start, size_t bytes, int protection) {
  if (ledger.others.grant()) return __real_mprotect(start, bytes, protection);
  errno = EACCES;
  return -1;
}

void* __wrap_malloc(size_t bytes) {
  void* memory = ledger.others.grant() ? __real_malloc(bytes) : nullptr;
  if (memory != nullptr) enter(1, malloc_usable_size(memory));
  return memory;
}

void __wrap_free(void* memory) {
  if (memory != nullptr) enter(-1, malloc_usable_size(memory));
  __real_free(memory);
}

// Exported, since it is the C++ runtime that calls it.
[[gnu::visibility("default")]] int start_thread(pthread_t* thread, const pthread_attr_t* attributes,
                                                void* (*body)(void*),
                                                void* argument) asm("pthread_create");

int start_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                 void* argument) {
  if (!ledger.others.grant()) return EAGAIN;
  const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, body, argument);
}
}

void* operator new(size_t bytes) { return or_throw(new_object(bytes, 16)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return or_throw(new_object(bytes, static_cast<size_t>(alignment)));
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return new_object(bytes, 16);
}
void operator delete(void* memory) noexcept { __wrap_free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { __wrap_free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { __wrap_free(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  __wrap_free(memory);
}
