// Reserves addresses, and makes whole pages of them accessible or not.
#pragma once

#include <cstddef>
#include <span>

namespace tilefold::reference {

size_t page_size();

/// The pages are inaccessible. Throws std::bad_alloc.
std::span<std::byte> reserve_pages(size_t bytes, bool prefer_huge);
void release_pages(std::span<std::byte> pages);

/// Each returns whether it succeeded.
bool allow_access(std::span<std::byte> pages);
bool forbid_access(std::span<std::byte> pages);

}  // namespace tilefold::reference
