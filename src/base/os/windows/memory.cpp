// Windows' side of os.hpp for memory and generated code.
#include <windows.h>

#include <cstring>
#include <new>
#include <system_error>

#include "base/os.hpp"

namespace tilefold::impl::os {
namespace {

RUNTIME_FUNCTION* unwinding_entry(std::span<uint8_t> code) {
  return reinterpret_cast<RUNTIME_FUNCTION*>(code.last(sizeof(RUNTIME_FUNCTION)).data());
}

}  // namespace

int64_t page_bytes() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

// Large pages need a privilege that programs seldom have.
void prefer_huge_pages(void* /*start*/, size_t /*bytes*/) {}

std::span<uint8_t> map_code(std::span<const uint8_t> code) {
  void* const pages = VirtualAlloc(nullptr, code.size(), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (pages == nullptr) throw std::bad_alloc();
  std::memcpy(pages, code.data(), code.size());
  if (DWORD before = 0; !VirtualProtect(pages, code.size(), PAGE_EXECUTE_READ, &before)) {
    const auto cause = static_cast<int>(GetLastError());
    VirtualFree(pages, 0, MEM_RELEASE);
    throw std::system_error(cause, std::system_category(),
                            "cannot make generated code executable, as under Arbitrary Code Guard "
                            "(TILEFOLD_ISA=interpreter needs none, but is slow)");
  }
  FlushInstructionCache(GetCurrentProcess(), pages, code.size());
  const std::span mapped(static_cast<uint8_t*>(pages), code.size());
  if (!RtlAddFunctionTable(unwinding_entry(mapped), 1, reinterpret_cast<DWORD64>(pages))) {
    VirtualFree(pages, 0, MEM_RELEASE);
    throw std::bad_alloc();
  }
  return mapped;
}

void unmap_code(std::span<uint8_t> code) {
  RtlDeleteFunctionTable(unwinding_entry(code));
  VirtualFree(code.data(), 0, MEM_RELEASE);
}

// No profiler has been told a name for it.
void retire_code(std::span<uint8_t> code) { unmap_code(code); }

void name_code(std::span<const uint8_t> /*code*/, std::string_view /*file*/,
               std::string_view /*function*/) {}

}  // namespace tilefold::impl::os
