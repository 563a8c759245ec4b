// Puts a large new result on huge pages. On small ones, the faults take longer than most operations
// that fill it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/memory.hpp"
#include "base/os.hpp"

namespace tilefold::python {

inline void prefer_huge_pages(uintptr_t address, size_t bytes) {
  constexpr auto kPage = static_cast<size_t>(impl::kHugePageBytes);
  if (bytes < 2 * kPage) return;
  const size_t skipped = -address % kPage;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  impl::os::prefer_huge_pages(reinterpret_cast<void*>(address + skipped),
                              (bytes - skipped) / kPage * kPage);
}

}  // namespace tilefold::python
